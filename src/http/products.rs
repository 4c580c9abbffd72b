//! The product catalog.

use axum::{
    Json,
    extract::{Request, State},
    response::Response,
};
use utoipa_axum::routes;

use super::{
    Context, Routes,
    auth::{ADMIN, ANALYST, AUDITOR, Allowed},
    batches::describe,
    extract::Params,
    lists::Listing,
};
use crate::{
    intake::products::ProductUpload,
    policy::Product,
    service::{
        Result,
        admin::products::{self, ProductFilter, ProductsLoaded, UploadOptions},
        paging::{Page, Paging},
    },
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_products, load_products))
}

/// List or search the catalog
#[utoipa::path(get, path = "/v1/products", tag = "policy", security(("token" = ["analyst", "auditor", "admin"])),
    params(ProductFilter, Paging),
    responses((status = 200, description = "Products, in order of id", body = Page<Product>)),
)]
async fn list_products(
    Allowed(caller): Allowed<{ ANALYST | AUDITOR | ADMIN }>,
    listing: Listing<ProductFilter>,
) -> Result<Response> {
    listing.answer(caller, products::list).await
}

/// Add to or change the catalog
///
/// All of it is taken, or none. It raises the policy's version, and reaches stored reports through a repair.
#[utoipa::path(post, path = "/v1/products", tag = "policy", security(("token" = ["admin"])), params(UploadOptions),
    request_body(content((ProductUpload = "application/json"), (String = "text/csv"))),
    responses((status = 200, description = "What it changed", body = ProductsLoaded)),
)]
async fn load_products(
    context: State<Context>,
    Allowed(caller): Allowed<ADMIN>,
    Params(options): Params<UploadOptions>,
    request: Request,
) -> Result<Json<ProductsLoaded>> {
    let sent = describe(request.headers(), Default::default())?;
    let bytes = context.body_budget.admit(request.into_body(), sent.gzipped).await?;
    let upload = products::read(&bytes, &sent.content_type, sent.gzipped)?;
    products::load(&context.app, caller, upload, options).await.map(Json)
}
