//! The two IP families.

use std::net::IpAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub const ALL: [Self; 2] = [Self::V4, Self::V6];

    pub fn v6_if(is_v6: bool) -> Self {
        if is_v6 { Self::V6 } else { Self::V4 }
    }

    pub fn of(address: IpAddr) -> Self {
        Self::v6_if(address.is_ipv6())
    }

    pub fn pick<T>(self, v4: T, v6: T) -> T {
        match self {
            Self::V4 => v4,
            Self::V6 => v6,
        }
    }
}
