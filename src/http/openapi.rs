//! The OpenAPI document: the routes' own descriptions, and what all of them share.

use utoipa::{
    OpenApi,
    openapi::{
        self, Content, Ref, RefOr, Response,
        path::Operation,
        security::{HttpAuthScheme, HttpBuilder, SecurityScheme},
    },
};

use super::problem::Problem;

#[derive(OpenApi)]
#[openapi(
    info(description = "Puts inventory reports and plant telemetry on true UTC instants, counts each physical event \
        once, and proves it.\n\nEach operation lists the roles of which a token needs one. Errors are RFC 9457 problem \
        details. Lists are paged by `cursor`; with `Accept: text/csv` or `application/x-ndjson` they stream everything."),
    components(schemas(Problem, crate::intake::MarkEvidence))
)]
struct Base;

pub fn document() -> openapi::OpenApi {
    let mut document = Base::openapi().merge_from(super::api().into_openapi());
    let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT").build();
    document.components.get_or_insert_default().add_security_scheme("token", SecurityScheme::Http(bearer));
    for (path, item) in &mut document.paths.paths {
        for operation in
            [&mut item.get, &mut item.post, &mut item.put, &mut item.delete, &mut item.options].into_iter().flatten()
        {
            add_shared_responses(path, operation);
        }
    }
    document
}

fn add_shared_responses(path: &str, operation: &mut Operation) {
    let (is_guarded, has_body) = (operation.security.is_some(), operation.request_body.is_some());
    let shared = [
        (is_guarded, "400", "The request is malformed; `detail` names the cause"),
        (is_guarded, "401", "There is no valid token"),
        (is_guarded, "403", "The token's roles, sources or entities do not allow it"),
        (path.contains('{'), "404", "There is no such thing within the token's reach"),
        (has_body, "413", "The body is past a limit"),
        (has_body, "415", "The body's type, charset or encoding is not taken"),
        (has_body, "422", "A field is invalid; `detail` names it"),
        (is_guarded, "429", "Too much is under way; retry after `Retry-After`"),
        (is_guarded, "503", "The database cannot be used right now; retry after `Retry-After`"),
    ];
    let is_list = serde_json::json!(operation.parameters)
        .as_array()
        .is_some_and(|all| all.iter().any(|it| it["name"] == "cursor"));
    let responses = &mut operation.responses.responses;
    for (_, status, meaning) in shared.into_iter().filter(|(applies, ..)| *applies) {
        responses.entry(status.into()).or_insert_with(|| Response::new(meaning).into());
    }
    for (status, response) in responses {
        let RefOr::T(response) = response else { continue };
        if status.as_str() >= "400" && response.content.is_empty() {
            let problem = Content::new(Some(Ref::from_schema_name("Problem")));
            response.content.insert("application/problem+json".into(), problem.into());
        } else if is_list && status == "200" {
            for media_type in ["text/csv", "application/x-ndjson"] {
                let text = Content::new(Some(<String as utoipa::PartialSchema>::schema()));
                response.content.insert(media_type.into(), text.into());
            }
        }
    }
}
