//! Company sign-in, against a mock provider on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use aws_lc_rs::{
    rand::SystemRandom,
    rsa::{KeyPair as RsaKeyPair, KeySize, PublicKeyComponents},
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RSA_PSS_SHA256},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use serde_json::{Value, json};

use crate::harness::*;

enum Key {
    Rsa(RsaKeyPair),
    Ec(EcdsaKeyPair),
}

impl Key {
    fn ec() -> Self {
        Self::Ec(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    fn jwk(&self, id: &str) -> Value {
        match self {
            Self::Rsa(pair) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = pair.public_key().into();
                json!({"kid": id, "kty": "RSA", "n": BASE64.encode(n), "e": BASE64.encode(e)})
            }
            Self::Ec(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kid": id, "kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)})
            }
        }
    }

    fn sign(&self, header: Value, claims: &Value) -> String {
        let message = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
        let signature = match self {
            Self::Rsa(pair) => {
                let padding = if header["alg"] == "PS256" { &RSA_PSS_SHA256 } else { &RSA_PKCS1_SHA256 };
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(padding, &SystemRandom::new(), message.as_bytes(), &mut signature).unwrap();
                signature
            }
            Self::Ec(pair) => pair.sign(&SystemRandom::new(), message.as_bytes()).unwrap().as_ref().into(),
        };
        format!("{message}.{}", BASE64.encode(signature))
    }
}

#[derive(Default)]
struct State {
    /// `None` is an outage.
    keys: Option<Vec<Value>>,
    requests: usize,
    key_fetches: usize,
}

struct Provider {
    issuer: String,
    state: Arc<Mutex<State>>,
}

impl Provider {
    fn start(keys: Option<Vec<Value>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = format!("http://{}/realm", listener.local_addr().unwrap());
        let discovery = json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")});
        let provider = Self { issuer, state: Arc::new(Mutex::new(State { keys, ..State::default() })) };
        let state = provider.state.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: String =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let (mut state, wants_keys) = (state.lock().unwrap(), head.starts_with("GET /realm/keys "));
                state.requests += 1;
                state.key_fetches += usize::from(wants_keys);
                let (status, body) = match &state.keys {
                    None => (503, json!({})),
                    Some(keys) if wants_keys => (200, json!({"keys": keys})),
                    Some(_) => (200, discovery.clone()),
                };
                let _ = write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{body}");
            }
        });
        provider
    }

    fn app(&self, settings: &[(&str, &str)]) -> App {
        let app = App::start_with(|launch| {
            let launch = launch.env("DATELINE_OIDC_ISSUER", &self.issuer);
            settings.iter().fold(launch, |launch, (name, value)| launch.env(name, value))
        });
        let has_asked = |state: &State| state.key_fetches > 0 || (state.keys.is_none() && state.requests > 0);
        eventually("the first fetch", || has_asked(&self.state.lock().unwrap()).then_some(()));
        app
    }

    fn publish(&self, keys: Option<Vec<Value>>) {
        self.state.lock().unwrap().keys = keys;
    }

    fn claims(&self, changes: Value) -> Value {
        let exp = jsonwebtoken::get_current_timestamp() + 600;
        merged(json!({"iss": self.issuer, "aud": "dateline", "sub": "u1", "exp": exp, "roles": ["reader"]}), changes)
    }

    fn token(&self, key: &Key, id: &str, changes: Value) -> String {
        key.sign(json!({"alg": "ES256", "kid": id}), &self.claims(changes))
    }
}

fn status(app: &App, token: &str) -> u16 {
    app.by_token(token).get("/v1/inventory/movements").status
}

#[test]
fn a_token_needs_the_providers_key_its_algorithm_the_issuer_and_the_audience() {
    let (rsa, ec) = (Key::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap()), Key::ec());
    let provider = Provider::start(Some(vec![
        json!({"kty": "future"}),
        json!({"kid": "shared", "kty": "oct", "k": BASE64.encode("published")}),
        rsa.jwk("r"),
        ec.jwk("e"),
        merged(rsa.jwk("for-encrypting"), json!({"use": "enc"})),
        merged(rsa.jwk("for-pss"), json!({"alg": "PS256"})),
    ]));
    let app = provider.app(&[]);
    for (key, header, expected) in [
        (&rsa, json!({"alg": "RS256", "kid": "r"}), 200),
        (&ec, json!({"alg": "ES256", "kid": "e"}), 200),
        (&ec, json!({"alg": "ES256"}), 200),
        (&Key::ec(), json!({"alg": "ES256", "kid": "e"}), 401),
        (&rsa, json!({"alg": "PS256", "kid": "r"}), 401),
        (&rsa, json!({"alg": "RS256", "kid": "e"}), 401),
        (&rsa, json!({"alg": "RS256", "kid": "for-encrypting"}), 401),
        (&rsa, json!({"alg": "RS256", "kid": "for-pss"}), 401),
        (&rsa, json!({"alg": "none", "kid": "r"}), 401),
    ] {
        assert_eq!(status(&app, &key.sign(header.clone(), &provider.claims(json!({})))), expected, "{header}");
    }
    let header = jsonwebtoken::Header { kid: Some("shared".into()), ..Default::default() };
    let published = jsonwebtoken::EncodingKey::from_secret(b"published").unwrap();
    assert_eq!(status(&app, &jsonwebtoken::encode(&header, &provider.claims(json!({})), &published).unwrap()), 401);

    let now = jsonwebtoken::get_current_timestamp();
    for (changes, expected) in [
        (json!({"aud": ["account", "dateline"], "roles": ["offline_access", "reader"]}), 200),
        (json!({"iss": "https://elsewhere.example"}), 401),
        (json!({"iss": null}), 401),
        (json!({"aud": "payroll"}), 401),
        (json!({"aud": null}), 401),
        (json!({"sub": null}), 401),
        (json!({"exp": null}), 401),
        (json!({"exp": now - 600}), 401),
        (json!({"nbf": now + 600}), 401),
        (json!({"entities": {"us": true}}), 401),
        (json!({"roles": null}), 403),
    ] {
        assert_eq!(status(&app, &provider.token(&ec, "e", changes.clone())), expected, "{changes}");
    }
    assert_eq!(status(&app, &token("reader", json!({}))), 200);
}

#[test]
fn claims_are_read_from_where_the_provider_keeps_them() {
    let key = Key::ec();
    let provider = Provider::start(Some(vec![key.jwk("k")]));
    let app = provider.app(&[
        ("DATELINE_OIDC_AUDIENCE", "api://stock"),
        ("DATELINE_OIDC_ROLES_CLAIM", "resource_access.stock.example.roles"),
        ("DATELINE_OIDC_ENTITIES_CLAIM", "https://example.com/entity"),
    ]);
    app.set_policy(usual_policy());
    app.ingest(json!(["us", "de"].map(|id| report(
        "erp",
        "2025-07-01",
        json!({"sku_id": id, "receiving_entity": id})
    ))));
    assert_eq!(status(&app, &provider.token(&key, "k", json!({"aud": "api://stock"}))), 403);
    let claims = json!({
        "aud": "api://stock", "resource_access": {"stock.example": {"roles": "openid reader"}},
        "https://example.com/entity": "de",
    });
    let seen = app.by_token(&provider.token(&key, "k", claims)).items("/v1/inventory/movements");
    assert_eq!(column(&seen, "receiving_entity"), json!(["de"]));
}

#[test]
fn once_the_entities_claim_is_configured_all_entities_have_to_be_granted() {
    let key = Key::ec();
    let provider = Provider::start(Some(vec![key.jwk("k")]));
    let app = provider.app(&[("DATELINE_OIDC_ENTITIES_CLAIM", "groups")]);
    let identity = |field: &str, value: Value| {
        let mut claims = provider.claims(json!({}));
        claims[field] = value;
        app.by_token(&key.sign(json!({"alg": "ES256"}), &claims)).get("/v1/identity")
    };
    for (field, value, cause) in [
        ("entities", json!(["de"]), "is missing"),
        ("groups", Value::Null, "is null"),
        ("_claim_names", json!({"groups": "src1"}), "for its size"),
        ("hasgroups", json!(true), "for its size"),
    ] {
        assert!(identity(field, value).problem(403).contains(cause), "{field}");
    }
    assert_eq!(identity("groups", json!([])).ok()["entities"], json!([]));
    assert_eq!(identity("groups", json!("*")).ok()["entities"], Value::Null);
}

#[test]
fn an_id_token_is_no_access_token_even_where_the_client_is_the_audience() {
    let key = Key::ec();
    let provider = Provider::start(Some(vec![key.jwk("k")]));
    let app = provider.app(&[("DATELINE_OIDC_CLIENT_ID", "dateline")]);
    for marks in [json!({}), json!({"nonce": "n"}), json!({"typ": "ID"})] {
        assert!(app.by_token(&provider.token(&key, "k", marks)).get("/v1/identity").problem(401).contains("ID token"));
    }
    assert_eq!(status(&app, &provider.token(&key, "k", json!({"scp": "access"}))), 200);
}

#[test]
fn a_revoked_token_stays_revoked_under_another_signature() {
    let key = Key::ec();
    let provider = Provider::start(Some(vec![key.jwk("k")]));
    let (app, claims) = (provider.app(&[]), provider.claims(json!({})));
    let [leaked, same] = [(); 2].map(|()| key.sign(json!({"alg": "ES256"}), &claims));
    assert_ne!(leaked, same);
    app.by("admin").post("/v1/revocations", json!({"token": leaked})).ok();
    assert_eq!([status(&app, &same), status(&app, &provider.token(&key, "k", json!({})))], [401, 200]);
}

#[test]
fn a_new_key_works_at_once_and_unknown_keys_cannot_flood_the_provider() {
    let (old, new) = (Key::ec(), Key::ec());
    let provider = Provider::start(Some(vec![old.jwk("old")]));
    let app = provider.app(&[]);
    provider.publish(Some(vec![new.jwk("new")]));
    let started = std::time::Instant::now();
    assert_eq!(status(&app, &provider.token(&new, "new", json!({}))), 200);
    for id in ["old".to_owned()].into_iter().chain((0..20).map(|number| number.to_string())) {
        assert_eq!(status(&app, &provider.token(&old, &id, json!({}))), 401);
    }
    assert!(provider.state.lock().unwrap().key_fetches <= 2 + started.elapsed().as_secs() as usize / 10);
}

#[test]
fn an_outage_lets_nobody_in_and_keeps_the_keys_that_are_known() {
    let key = Key::ec();
    let provider = Provider::start(None);
    let app = provider.app(&[("DATELINE_OIDC_REFRESH_S", "1")]);
    let token = provider.token(&key, "k", json!({}));
    assert_eq!(status(&app, &token), 401);
    provider.publish(Some(vec![key.jwk("k")]));
    eventually("the key to be fetched", || (status(&app, &token) == 200).then_some(()));

    provider.publish(None);
    let requests = || provider.state.lock().unwrap().requests;
    let before = requests();
    eventually("a fetch to have failed", || (requests() > before + 1).then_some(()));
    assert_eq!((status(&app, &token), status(&app, &provider.token(&Key::ec(), "other", json!({})))), (200, 401));

    provider.publish(Some(vec![]));
    eventually("the withdrawn key to stop working", || (status(&app, &token) == 401).then_some(()));
}

#[test]
fn a_provider_must_be_who_it_is_said_to_be_and_speak_https() {
    let key = Key::ec();
    let provider = Provider::start(Some(vec![key.jwk("k")]));
    let other = format!("{}-other", provider.issuer);
    let app = App::start_with(|launch| launch.env("DATELINE_OIDC_ISSUER", &other));
    assert_eq!(status(&app, &provider.token(&key, "k", json!({"iss": other}))), 401);
    let plain = app.launch.clone().env("DATELINE_OIDC_ISSUER", "ftp://127.0.0.1");
    assert!(plain.run(&["serve", "--listen", "127.0.0.1:0"]).failed().contains("must use https"));
}
