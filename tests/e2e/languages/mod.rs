//! What holds for a plugin in whichever language it is written.

/// Turns each `async fn(&str)` into one test for each language with an SDK.
macro_rules! in_every_language {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            in_every_language!(@tests $scenario: rust go python typescript);
        }
    )+};
    (@tests $scenario:ident: $($language:ident)+) => {$(
        #[tokio::test]
        async fn $language() {
            super::$scenario(stringify!($language)).await;
        }
    )+};
}

mod bare;
pub mod drill;
mod examples;
mod large;
mod projects;
mod swap;
mod tutorial;
mod world;
