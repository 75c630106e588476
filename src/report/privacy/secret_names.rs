//! Tells by its name whether a variable, an option or a field holds a secret.

/// A name with one of these words, or with a word that ends in one, holds a secret.
const SECRET: &str = "password passwords passwd passphrase passcode secret secrets token \
    apikey accesskey secretkey privatekey authkey accountkey credential \
    credentials jwt cookie";

/// These do so only at the end of a name of several words, as in `DB_PASS`.
const SECRET_ENDING: &str = "pass pwd pw auth pat creds webhook";

/// A name that ends in one of these tells about a secret, as `TOKEN_FILE` does.
const ABOUT: &str = "file files path dir folder sock name type mode size length len count \
    limit timeout helper prompt authentication stdin url id ids lifetime";

/// Kinds of key that are secret in any spelling.
const SECRET_KEYS: &str = "api access secret private auth license licence encryption signing app \
    client master session account ssh deploy service subscription";

/// MPI and its fabrics have many keys and tokens, and they are no secrets.
const MPI_PREFIXES: &str = "ucx ucc fi ompi opal orte prte pmi pmix mpi mpir mpich mv2 psm psm2 psm3 \
    hydra nccl ibv ib mr kvs shm";

/// Words before `key`, `token` or `pass` that make them ordinary.
const ORDINARY: &str = "p r l q m remote local partition public sort primary cache max min num \
    per no next first second single multi eos bos pad";

pub(super) fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let Some((&last, earlier)) = words.split_last() else {
        return false;
    };
    let previous = earlier.last().copied().unwrap_or_default();
    if last == "id" && previous == "key" && words.contains(&"access") {
        return true;
    }
    let is_ordinary = lists("key token pass", last) && lists(ORDINARY, previous);
    if lists(ABOUT, last) || is_ordinary || previous == "no" {
        return false;
    }
    let is_secret = |word: &&str| SECRET.split(' ').any(|secret| word.ends_with(secret));
    if words.iter().any(is_secret) {
        return true;
    }
    let is_variable = !name.contains(char::is_lowercase);
    let is_option = name.starts_with('-');
    let is_mpi = lists(MPI_PREFIXES, words[0]);
    match last {
        "key" if lists(SECRET_KEYS, previous) => true,
        "key" => is_variable && !is_mpi || name == "--key",
        "authorization" => true,
        _ => lists(SECRET_ENDING, last) && !is_mpi && (!earlier.is_empty() || is_option),
    }
}

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// The words of `DB_PASS2`, `--api-key` or `accessToken`, in lower case and without numbers at
/// their ends.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut after_lower = false;
    for c in name.chars() {
        if after_lower && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(c.to_ascii_lowercase());
        after_lower = c.is_ascii_lowercase();
    }
    let words = spaced.split(|c: char| !c.is_ascii_alphanumeric());
    let words = words.map(|word| match lists(MPI_PREFIXES, word) {
        true => word,
        false => word.trim_end_matches(|c: char| c.is_ascii_digit()),
    });
    words.filter(|it| !it.is_empty()).map(Into::into).collect()
}
