//! One list of handlers gives both their routes and their part of the OpenAPI document.
//!
//! `utoipa-axum` does this too, but it builds every route's schemas whenever a server starts.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use utoipa::openapi::HttpMethod;

use crate::App;

/// Defines `router()` and `Document`, for handlers that have a `#[utoipa::path]`.
macro_rules! routes {
    ($($handler:ident),+) => {
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($handler),+))]
        pub(super) struct Document;

        pub(super) fn router() -> axum::Router<std::sync::Arc<$crate::App>> {
            let router = axum::Router::new();
            $(
                // That attribute describes a handler by a type of this name.
                let router = $crate::routes::table::add::<pastey::paste!([<__path_ $handler>]), _>(router, $handler);
            )+
            router
        }
    };
}
pub(super) use routes;

pub(super) fn add<Described: utoipa::Path, Arguments: 'static>(
    mut router: Router<Arc<App>>,
    handler: impl Handler<Arguments, Arc<App>>,
) -> Router<Arc<App>> {
    for method in Described::methods() {
        router = router.route(&Described::path(), on(filter(method), handler.clone()));
    }
    router
}

fn filter(method: HttpMethod) -> MethodFilter {
    match method {
        HttpMethod::Get => MethodFilter::GET,
        HttpMethod::Head => MethodFilter::HEAD,
        HttpMethod::Post => MethodFilter::POST,
        HttpMethod::Put => MethodFilter::PUT,
        HttpMethod::Patch => MethodFilter::PATCH,
        HttpMethod::Delete => MethodFilter::DELETE,
        HttpMethod::Options => MethodFilter::OPTIONS,
        HttpMethod::Trace => MethodFilter::TRACE,
    }
}
