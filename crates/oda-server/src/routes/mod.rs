//! The routes, and the OpenAPI document that is made from them.

mod chats;
mod computer;
mod description;
mod engines;
mod folder;
mod reading;
mod settings;
mod table;
mod work;

use std::sync::Arc;

use axum::Router;
use oda_core::Event;
use oda_host::{Format, ListEvent};
use utoipa::OpenApi as _;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, ResponseBuilder};

pub(crate) use self::engines::between_engines;
use crate::App;
use crate::error::ApiError;

type State = axum::extract::State<Arc<App>>;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Oda", description = "Any 2xx answer comes only after what the request changed is on disk."),
    security(("token" = [])),
    components(schemas(ApiError, Event, ListEvent, Format))
)]
struct ApiDoc;

pub(crate) fn router() -> Router<Arc<App>> {
    let routes = description::router()
        .merge(chats::router())
        .merge(work::router())
        .merge(reading::router())
        .merge(folder::router())
        .merge(computer::router())
        .merge(settings::router());
    Router::new().nest("/api", routes)
}

pub fn openapi() -> OpenApi {
    let routes = description::Document::openapi()
        .merge_from(chats::Document::openapi())
        .merge_from(work::Document::openapi())
        .merge_from(reading::Document::openapi())
        .merge_from(folder::Document::openapi())
        .merge_from(computer::Document::openapi())
        .merge_from(settings::Document::openapi());
    let mut document = ApiDoc::openapi().nest("/api", routes);
    document.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", bearer);
    let error = ContentBuilder::new()
        .schema(Some(Ref::from_schema_name("ApiError")))
        .build();
    let refusal = ResponseBuilder::new()
        .description("A refusal. Nothing was changed.")
        .content("application/json", error)
        .build();
    for item in document.paths.paths.values_mut() {
        let methods = [
            &mut item.get,
            &mut item.post,
            &mut item.put,
            &mut item.patch,
            &mut item.delete,
        ];
        for method in methods {
            let Some(operation) = method else { continue };
            operation.tags = None;
            let responses = &mut operation.responses.responses;
            responses.insert("default".to_owned(), refusal.clone().into());
        }
    }
    document
}
