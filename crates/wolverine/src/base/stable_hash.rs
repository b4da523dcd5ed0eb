//! A hash that can be stored. std's `DefaultHasher` may change with the toolchain.

use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::time::Duration;

use sha2::{Digest, Sha256};

/// FNV-1a, with integers written alike on every platform.
pub(crate) struct StableHasher(u64);

impl StableHasher {
    const START: Self = Self(0xcbf2_9ce4_8422_2325);

    pub(crate) fn hash_of(value: &(impl Hash + ?Sized)) -> u64 {
        let mut hasher = Self::START;
        value.hash(&mut hasher);
        hasher.finish()
    }

    pub(crate) fn hash_of_bytes(bytes: &[u8]) -> u64 {
        let mut hasher = Self::START;
        hasher.write(bytes);
        hasher.finish()
    }
}

macro_rules! little_endian {
    ($($method:ident($ty:ty as $wide:ty)),*) => {$(
        fn $method(&mut self, number: $ty) {
            self.write(&(number as $wide).to_le_bytes());
        }
    )*};
}

impl Hasher for StableHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }

    // The other signed methods call these.
    little_endian!(
        write_u16(u16 as u16),
        write_u32(u32 as u32),
        write_u64(u64 as u64),
        write_u128(u128 as u128),
        write_usize(usize as u64),
        write_isize(isize as i64)
    );
}

/// Changes if the toolchain changes what std's types feed a hasher, which it does not promise to keep.
pub(crate) fn hash_fingerprint() -> u64 {
    let core = ("text", 'é', true, [1_u32, 2], &[3_u8][..], Some(-4_i64), Err::<(), _>(5_usize));
    let library = (Duration::new(6, 7), IpAddr::V4(Ipv4Addr::LOCALHOST), Path::new("a/b"));
    StableHasher::hash_of(&(core, library))
}

/// A hash that no two texts share, in hexadecimal.
pub(crate) fn sha256(text: &str) -> String {
    <[u8; 32]>::from(Sha256::digest(text)).map(|byte| format!("{byte:02x}")).concat()
}

#[cfg(test)]
mod tests {
    use super::StableHasher;

    #[test]
    fn it_is_fnv_1a_over_little_endian_integers() {
        assert_eq!(StableHasher::hash_of_bytes(b"foobar"), 0x8594_4171_f739_67e8);
        let bytes = [1, 2, 3, 0, 0, 0, 0, 0, 0, 0];
        assert_eq!(
            StableHasher::hash_of(&(0x0201_i16, 3_usize)),
            StableHasher::hash_of_bytes(&bytes)
        );
    }
}
