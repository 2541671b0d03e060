//! What a host keeps and answers for `capwasm explain`.

pub mod directory;
pub mod explanation;
pub mod inquiries;
pub mod journal;
