//! `capwasm explain`: what a host remembers of each pass, and how it is asked and answers.

pub mod ask;
pub mod explanation;
pub mod history;
pub mod inquiries;
