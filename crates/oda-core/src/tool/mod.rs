//! What passes between the core and the tools.

mod definition;
mod grant;
mod question;
mod result;

pub use definition::*;
pub use grant::*;
pub use question::*;
pub use result::*;
