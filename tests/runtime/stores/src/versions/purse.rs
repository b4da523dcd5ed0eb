//! The aggregate `Wallet`, after a rename.

#[wolverine::aggregate]
#[derive(Default)]
pub struct Purse;
