//! Any bytes can be asked what a certificate is asked, and restating one changes no answer.

use crate::certificate::{Certificate, Role};
use crate::{Target, files};

pub const TARGET: Target = Target { check, seeds };

fn check(input: &[u8]) {
    let Some(original) = Certificate::parse(input) else { return };
    let answers = |it: &Certificate<'_>| {
        let roles =
            [Role::Server, Role::Client].map(|role| (it.may_act_as(role), it.has_purpose(role)));
        let name = it.common_name().map(<[u8]>::to_vec);
        (name, it.public_key(), it.validity(), it.is_self_issued(), roles)
    };
    let expected = answers(&original);
    std::hint::black_box((original.key_kind(), original.may_issue(), original.longest_path()));
    let Some(restated) = original.restated() else { return };
    assert_eq!(answers(&Certificate::parse(&restated.certificate).unwrap()), expected);
    let holds = |whole: &[u8], part: &[u8]| whole.windows(part.len()).any(|it| it == part);
    assert!(holds(input, &restated.signed) && holds(&restated.certificate, &restated.shown));
}

fn seeds() -> Vec<Vec<u8>> {
    let texts = files("server/tests/fixtures/tls", "crt").into_iter();
    texts.flat_map(|text| pem::parse_many(text).unwrap()).map(pem::Pem::into_contents).collect()
}
