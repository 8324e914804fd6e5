//! A user whose description reads back unchanged, which is when it may be saved, is granted the
//! same afterwards. Each line of an input is a rule.

use std::sync::LazyLock;

use resp::Requests;
use ringkv_server::acl::{User, join_selectors};
use ringkv_server::config::Config;

use crate::{REGISTRY, Target, lines};

pub const TARGET: Target = Target { check, seeds };

const PROBES: [&str; 9] = [
    "GET a",
    "SET b 1",
    "COPY a b",
    "SELECT 1",
    "CONFIG GET a",
    "CLIENT LIST",
    "PUBLISH a 1",
    "PSUBSCRIBE a*",
    "EVAL s 1 ab",
];

static CONFIG: LazyLock<Config> = LazyLock::new(Config::default);

fn check(input: &[u8]) {
    let Some(user) = user_of(lines(input)) else { return };
    let description = user.describe();
    let again = user_of(description.split(|&byte| byte == b' ').skip(2));
    let Some(again) = again.filter(|again| again.describe() == description) else { return };
    let mut requests = Requests::default();
    for (index, probe) in PROBES.into_iter().enumerate() {
        requests.push_words(probe.split(' '));
        let request = requests.get(index);
        let command = REGISTRY.resolve(request).expect("a known command");
        assert_eq!(user.check(command, request), again.check(command, request), "{probe}");
    }
}

fn user_of<'a>(rules: impl Iterator<Item = &'a [u8]>) -> Option<User> {
    let mut user = User::new(b"u", &CONFIG);
    let rules = join_selectors(rules).ok()?;
    rules.iter().all(|rule| user.apply(rule, &CONFIG, *REGISTRY).is_ok()).then_some(user)
}

fn seeds() -> Vec<Vec<u8>> {
    let hash = format!("#{0} !{0} nopass resetpass", "0".repeat(64));
    let seeds = [
        "on >secret <secret ~a* %R~b %RW~c &a* +@all -@admin +config|get -client|list",
        "off allkeys allchannels allcommands reset skip-sanitize-payload sanitize-payload",
        "+select|1 (+get ~a) (%W~b* +@write resetchannels) clearselectors nocommands resetkeys",
        &hash,
    ];
    seeds.map(|rules| rules.replace(' ', "\n").into()).into()
}
