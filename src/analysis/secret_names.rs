//! Whether a name says that its value is secret. Letter case, `-` and `_` make no difference.

/// These mean nothing else, whatever the name belongs to.
const CERTAIN: [&str; 11] = [
    "password",
    "passphrase",
    "apikey",
    "privatekey",
    "secretkey",
    "secretaccesskey",
    "clientsecret",
    "accesstoken",
    "refreshtoken",
    "authtoken",
    "apitoken",
];
/// Among an action's params, these as often name the thing to act on.
const IN_SETTINGS: [&str; 6] =
    ["secret", "token", "credentials", "secretstring", "accesskey", "clientkey"];
const IN_REQUESTS: [&str; 7] =
    ["authorization", "auth", "cookie", "authkey", "subscriptionkey", "functionskey", "credential"];

pub fn of_param(name: &str) -> bool {
    ends_in(name, &CERTAIN)
}

/// In a plan or a configuration file.
pub fn of_setting(name: &str) -> bool {
    of_param(name) || ends_in(name, &IN_SETTINGS)
}

/// Of a header or a query parameter.
pub fn of_request_part(name: &str) -> bool {
    of_setting(name) || ends_in(name, &IN_REQUESTS)
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    let backwards = name.trim().bytes().rev().filter(|byte| !b"-_".contains(byte));
    let backwards = backwards.map(|byte| byte.to_ascii_lowercase());
    endings.iter().any(|ending| backwards.clone().take(ending.len()).eq(ending.bytes().rev()))
}
