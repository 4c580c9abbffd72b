//! What the claims of a provider's token mean, once its signature has been checked.

use serde_json::{Map, Value};

use super::OidcSettings;
use crate::service::{Error, Result};

/// The token's claims with roles, sources and entities under those names and as lists.
pub fn usual(claims: &Value, settings: &OidcSettings) -> Result<Value> {
    let configured = settings.oidc_entities_claim.as_deref().filter(|path| !path.is_empty());
    let entities = configured.unwrap_or("entities");
    // Entra leaves out a list that is too long, and says so in one of these two ways.
    let is_cut_off =
        claims["_claim_names"].get(entities).is_some() || (entities == "groups" && claims["hasgroups"] == true);
    let lack = match claim_at(claims, entities) {
        _ if is_cut_off => Some("was left out by the provider for its size"),
        Some(Value::Null) => Some("is null"),
        None if configured.is_some() => Some("is missing"),
        _ => None,
    };
    if let Some(lack) = lack {
        return Err(Error::Forbidden(format!(
            "the token's {entities} claim {lack}; it must name the entities that the token reaches, or * for all"
        )));
    }

    let mut usual = Map::from_iter(["sub", "exp", "iat"].map(|name| (name.into(), claims[name].clone())));
    for (name, path) in
        [("roles", &*settings.oidc_roles_claim), ("sources", &settings.oidc_sources_claim), ("entities", entities)]
    {
        let list = claim_at(claims, path).map(|value| match value {
            // A scope is one text of words. Other lists of one often come bare.
            Value::String(words) if name == "roles" => words.split_whitespace().collect(),
            Value::String(only) => vec![only.as_str()].into(),
            other => other.clone(),
        });
        usual.extend(list.map(|list| (name.into(), list)));
    }
    Ok(usual.into())
}

/// Follows a dotted path. A claim's own name may hold dots too, as `https://example.com/roles` does.
fn claim_at<'c>(claims: &'c Value, path: &str) -> Option<&'c Value> {
    let below = |(dot, _)| claim_at(claims.get(&path[..dot])?, &path[dot + 1..]);
    claims.get(path).or_else(|| path.match_indices('.').find_map(below))
}

/// An ID token tells a client who signed in, and grants nothing. It can have the same key, issuer and audience as an
/// access token, and providers mark the difference in different ways.
pub fn is_id_token(header_type: Option<&str>, claims: &Value, client_id: Option<&str>) -> bool {
    let has_any = |names: &[&str]| names.iter().any(|name| !claims[name].is_null());
    // `typ` is Keycloak's, and `token_use` Cognito's.
    if claims["typ"] == "ID" || claims["token_use"] == "id" || has_any(&["at_hash", "c_hash"]) {
        return true;
    }
    // Some access tokens have a nonce, and their client as the audience, so these marks count first.
    if header_type.is_some_and(|name| name.to_lowercase().ends_with("at+jwt"))
        || claims["typ"] == "Bearer"
        || has_any(&["scope", "scp", "client_id", "appid", "azpacr", "token_use"])
    {
        return false;
    }
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    let is_for = |client: &str| audiences.iter().any(|audience| audience == client);
    // Every access token of Entra, whose tenant is `tid`, has one of the marks above.
    has_any(&["nonce", "tid"]) || client_id.into_iter().chain(claims["azp"].as_str()).any(is_for)
}

/// The values of `iss` and of `aud` that are taken.
///
/// Entra's v2.0 endpoints give version 1 tokens unless the API's manifest asks otherwise. Those name the same tenant
/// by another issuer, and the same application by its URI.
pub fn accepted(issuer: &str, audience: &str) -> (Vec<String>, Vec<String>) {
    match issuer.strip_prefix("https://login.microsoftonline.com/").and_then(|rest| rest.strip_suffix("/v2.0")) {
        Some(tenant) => {
            let application = audience.strip_prefix("api://").unwrap_or(audience);
            (
                vec![issuer.into(), format!("https://sts.windows.net/{tenant}/")],
                vec![audience.into(), application.into(), format!("api://{application}")],
            )
        }
        None => (vec![issuer.into()], vec![audience.into()]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn id_tokens_are_told_from_access_tokens_as_each_provider_marks_them() {
        for (header_type, claims, expected) in [
            ("JWT", json!({"aud": "api"}), false),
            ("JWT", json!({"aud": ["api", "userinfo"], "azp": "other"}), false),
            ("at+jwt", json!({"aud": "console"}), false),
            ("JWT", json!({"aud": "console", "azp": "console", "typ": "Bearer", "nonce": "n"}), false),
            ("JWT", json!({"aud": "console", "tid": "t", "scp": "access"}), false),
            ("JWT", json!({"aud": "api", "tid": "t", "azpacr": "1"}), false),
            ("JWT", json!({"aud": "api", "typ": "ID", "scope": "openid"}), true),
            ("JWT", json!({"aud": "api", "token_use": "id"}), true),
            ("JWT", json!({"aud": "api", "at_hash": "h"}), true),
            ("JWT", json!({"aud": "api", "nonce": "n"}), true),
            ("JWT", json!({"aud": "api", "tid": "t"}), true),
            ("JWT", json!({"aud": "api", "azp": "api"}), true),
            ("JWT", json!({"aud": ["api", "console"]}), true),
        ] {
            assert_eq!(is_id_token(Some(header_type), &claims, Some("console")), expected, "{claims}");
        }
    }

    #[test]
    fn only_entra_has_a_second_issuer_and_audience() {
        for audience in ["APP", "api://APP"] {
            let (issuers, audiences) = accepted("https://login.microsoftonline.com/T/v2.0", audience);
            assert_eq!(issuers, ["https://login.microsoftonline.com/T/v2.0", "https://sts.windows.net/T/"]);
            assert_eq!(audiences[1..], ["APP", "api://APP"]);
        }
        assert_eq!(
            accepted("https://id.example/T/v2.0", "APP"),
            (vec!["https://id.example/T/v2.0".into()], vec!["APP".into()])
        );
    }
}
