//! What passes between the core and the tools.

mod definition;
mod grant;
mod host;
mod question;
mod result;

pub use definition::*;
pub use grant::*;
pub use host::*;
pub use question::*;
pub use result::*;
