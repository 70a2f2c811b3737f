//! What passes between the core and a model, in a form that belongs to no provider.

mod message;
mod request;

pub use message::*;
pub use request::*;
