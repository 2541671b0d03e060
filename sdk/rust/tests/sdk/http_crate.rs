//! Requests and responses of the crate `http`.

use capwasm_sdk::http::{Request, Response, send};

use super::*;

#[test]
fn a_signed_request_goes_out_without_the_headers_that_the_host_sets() {
    let mut host = host_with(json!({}));
    host.grant(Permissions::new().http("https://a.test:8443"));
    host.serve(|request| {
        assert_eq!(
            (&*request.method, &*request.url),
            ("PUT", "https://a.test:8443/vms?a=%20")
        );
        assert_eq!(
            request.headers,
            ["1", "2"].map(|it| ("x-part".into(), it.into()))
        );
        let mut response = Response::new(201, request.body.clone());
        response.headers = ["a", "b"].map(|it| ("set-cookie".into(), it.into())).into();
        Ok(response)
    });
    run(&mut host, |_| {
        let request = http::Request::put("https://a.test:8443/vms?a=%20")
            .header("host", "a.test:8443")
            .header("content-length", 2)
            .header("x-part", 1)
            .header("x-part", 2);
        let response = send(request.body([0, 255])?)?;
        assert_eq!(
            (response.status().as_u16(), &response.body()[..]),
            (201, &[0, 255][..])
        );
        assert_eq!(response.headers().get_all("set-cookie").iter().count(), 2);
        Ok(())
    });
}

#[test]
fn another_host_header_is_left_for_the_host_to_refuse() {
    let request = http::Request::get("https://a.test/").header("host", "b.test");
    let request = Request::try_from(request.body("").unwrap()).unwrap();
    assert_eq!(request.headers, [("host".into(), "b.test".into())]);
}
