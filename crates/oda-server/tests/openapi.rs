//! The page's types are made from `web/openapi.json`, so that file must be what the code says.

#[test]
fn the_committed_document_is_the_generated_one() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../web/openapi.json");
    let generated = oda_server::openapi().to_pretty_json().unwrap() + "\n";
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == generated,
        "web/openapi.json is stale; run this test with UPDATE=1"
    );
    assert!(
        generated.contains("\"session/writer-held\""),
        "codes are listed as they are sent"
    );
}
