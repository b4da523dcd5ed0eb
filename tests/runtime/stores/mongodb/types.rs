pub type Pool = mongodb::Client;
pub type Session<'a> = &'a mut mongodb::ClientSession;
