//! What is masked or replaced, and what must stay.

use super::*;
use crate::case::{Case, Environment, Line, Node, NodeGroup, Output, Texts};

fn mask_secrets(case: &mut Case, environment: &Environment) {
    let mut secrets = Secrets::default();
    secrets.learn(&mut environment.clone());
    secrets.learn(case);
    secrets.mask(case);
}

fn case_with(lines: &[&str]) -> Case {
    let line = |text: &&str| Line {
        text: text.to_string(),
        ..Line::default()
    };
    let output = Output {
        lines: lines.iter().map(line).collect(),
        ..Output::default()
    };
    Case {
        output,
        ..Case::default()
    }
}

fn texts(case: &Case) -> Vec<&str> {
    let lines = case.output.lines.iter();
    lines.map(|line| line.text.as_str()).collect()
}

fn masked(lines: &[&str]) -> String {
    let mut case = case_with(lines);
    mask_secrets(&mut case, &Environment::new());
    texts(&case).join("\n")
}

#[test]
fn secrets_are_masked_and_their_surroundings_stay() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let web_token = format!("eyJ{0}.{0}.{0}", "abc123XYZ");
    for (before, secret, after) in [
        ("./app --password ", "x", " -n 2"),
        ("./app --token=", "abc", " input"),
        ("./app --api-key '", r"it'\''s mine", "' input"),
        ("./app '--db-pass=", "two words", "' input"),
        ("export AWS_SECRET_ACCESS_KEY=", "wJal/K7+bP", "; mpirun"),
        ("declare -x PGPASSWORD=\"", r#"a\"b c"#, "\""),
        ("mpiexec -genv DB_PASS ", "x", " ./app"),
        ("WANDB_KEY=", "0123abcd", ""),
        ("{\"accessToken\": \"", "t0k", "\", \"n\": 2}"),
        ("password: ", "tr0ub4dor", ""),
        ("client_secret = ", "zzz9", ""),
        ("using token ", "9f8e7d6c5b4a3f2e", " now"),
        ("https://me:", "p@ss", "@example.org/repo"),
        ("postgres://me:", "12345/ab", "@db/x"),
        ("connecting as me:", "zqxjkv", "@db.example.org:5432"),
        ("GET /x?a=1&access_token=", "abc", "&b=2"),
        ("Authorization: Bearer ", "abc.def-123", ""),
        ("Authorization: Basic ", "bWU6cHc=", ""),
        ("curl -s -u me:", "pw1", " example.org"),
        ("cloning with ", &token, " failed"),
        ("got ", &web_token, ""),
    ] {
        let line = masked(&[&format!("{before}{secret}{after}")]);
        assert_eq!(line, format!("{before}REDACTED{after}"));
    }
}

/// Each line has `§` where the secret stands.
const SYNTAXES: &str = r#"config: {'password': '§', 'lr': 0.1}
environ({'AWS_SECRET_ACCESS_KEY': '§'})
    os.environ["HF_TOKEN"] = "§"
os.environ.setdefault('DB_PASSWORD', '§')
Namespace(lr=0.1, api_key='§', epochs=3)
Settings(password=SecretStr('§'), n=2)
{b'token': b'§'}
password: str = "§"
[('password', '§'), ('n', 2)]
Command '['app', '--password', '§', '-v']' returned 1
['mpiexec', '-genv', 'DB_PASS', '§', './app']
{"body": "{\"client_secret\":\"§\",\"n\":1}"}
"{\\\"token\\\": \\\"§\\\"}"
{&quot;password&quot;: &quot;§&quot;}
{“password”: “§”}
{"name": "DB_PASSWORD", "value": "§"}
{"X-Api-Key": ["§"]}
  - db_password: § # the site's
remote_password = §
secret = """§"""
{password: §, n: 2}
<password>§</password>
<db:password type="plain">§</db:password><n>2</n>
<password><![CDATA[§]]></password>
<db user="me" password="§"/>
<property name="password" value="§"/>
<entry key="password">§</entry>
<name>fs.s3a.secret.key</name><value>§</value>
{:password=>"§", :n=>2}
    [password] => §
$ENV{'API_TOKEN'} = '§';
ENV["API_TOKEN"]="§"
token := "§"
setenv("SITE_TOKEN", "§", 1);
putenv("SITE_TOKEN=§");
#define API_TOKEN "§"
setenv SITE_TOKEN §
setenv SITE_TOKEN {§}
set env(SITE_TOKEN) "§"
set -gx SITE_TOKEN §
pushenv("SITE_TOKEN",[[§]])
ENV SITE_TOKEN §
export SITE_TOKEN=$'§'
SITE_TOKEN ?= §
> X-Auth-Token: §
curl -H 'PRIVATE-TOKEN: §' example.org
Cookie: §
GET /x?password=§&n=2 HTTP/1.1
Server=db;Uid=me;Pwd=§;Encrypt=yes
url=postgres://user1:§@db.example.org/x
https://me@example.org:§@example.org/x
mpirun --prtemca site_password § ./app
mpirun --gpmixmca site_password § ./app
mpirun -x SITE_TOKEN=§ -x UCX_TLS=rc ./app
srun --export=ALL,SITE_TOKEN=§,UCX_TLS=rc ./app
sh -c 'SITE_TOKEN=§ mpirun -n 2 ./app'
machine example.org login me password §
| password | § |
API key: §
API_KEY (str): §
password ........ §
SITE_TOKEN[0]=§
requests.get(url, auth=('me', '§'))
mysql -u me -p§ db"#;

#[test]
fn a_secret_is_masked_in_any_syntax() {
    let mut wrong = Vec::new();
    for secret in ["Zq1madeup11", "zqxjkv", "Zq4/made+up@11"] {
        for syntax in SYNTAXES.lines() {
            let line = masked(&[&syntax.replace('§', secret)]);
            wrong.extend((line != syntax.replace('§', "REDACTED")).then_some(line));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_value_may_be_on_the_next_line() {
    let long = format!("{}'password': 'Zq1", "x ".repeat(2040));
    for lines in [
        ["password:", "  §"],
        ["password: |", "  §"],
        ["<password>", "  §"],
        ["./app --password \\", "  §"],
        ["- name: DB_PASSWORD", "  value: §"],
        [&long, "§', 'n': 2}"],
    ] {
        let text = masked(&[lines[0], &lines[1].replace('§', "zqxjkv")]);
        assert!(text.ends_with(&lines[1].replace('§', "REDACTED")), "{text}");
    }
    let prompt = ["Password:", "srun: error: n1: task 0: Killed"];
    assert_eq!(masked(&prompt), prompt.join("\n"));
}

#[test]
fn a_secret_is_masked_however_it_is_escaped() {
    assert_eq!(
        masked(&[r#"token='zq"x/$1'"#, r#"zq\"x/$1 zq\"x/\$1 zq%22x%2F%241"#]),
        "token='REDACTED'\nREDACTED REDACTED REDACTED"
    );
}

#[test]
fn ordinary_mpi_text_stays() {
    for line in [
        "UCX_IB_PKEY=0x8001 pkey=0xffff rkey 0x1234 lkey=7 remote_key=99 FI_MR_KEY=4 mr_key_size: 8",
        "cmd=put kvsname=kvs_1_0 key=P0-businesscard value=abc",
        "MPI_Comm_split(MPI_COMM_WORLD, color=0, key=1) failed",
        "me@n2: Permission denied (publickey,password).",
        "me@n2's password: Permission denied, please try again.",
        "mpirun -x MY_TOKEN ./app",
        "Host key verification failed.",
        "syntax error near unexpected token `('",
        "Munge decode failed: Invalid credential",
        "srun: error: Invalid job credential: Job credential expired",
        "cat: /etc/passwd: Input/output error",
        "PWD=/tmp TOKENIZERS_PARALLELISM=false MAX_TOKENS=4096 TOKEN_FILE=/run/t SSH_AUTH_SOCK=/run/s",
        "ssh -o PasswordAuthentication=no n2; TOKEN= ./app --token \"$TOKEN\" --no-password input",
        "PMIX_SECURITY_MODE=native auth/munge: pass 2 of 3, token.c:88 bypass=5",
        "KeyError: 'HF_TOKEN'",
        "missing variables: ['HF_TOKEN', 'UCX_TLS', 'PATH']",
        "    token = os.environ[\"HF_TOKEN\"]",
        "    password = read_password(path)",
        "usage: app <password> <file>",
        "UCX ERROR invalid token 'rc_x' in UCX_TLS",
        "set HF_TOKEN to use the hub",
        "Password: Permission denied, please try again.",
        "docker://ubuntu:22.04@sha256:0123 https://example.org:8080/@me/x",
        "prterun-n1-7@0.0;tcp://10.0.0.1:1024:24,prted@0.1",
        "slurmstepd: error: Munge credential for job 1234 on node0001 has expired",
        "pass=3 pass: 2 Pwd=/tmp",
        "error: auth_g_verify: REQUEST_LAUNCH_TASKS has authentication error",
    ] {
        assert_eq!(masked(&[line]), line);
    }
}

#[test]
fn a_secret_is_masked_where_it_is_echoed() {
    let mut case = case_with(&["got s3cr3t-one and it's two", "x7 stays", "an error stays"]);
    case.command = ["app", "--password", "it's two", "--token", "x7", "in"]
        .map(String::from)
        .into();
    let environment = [("MY_TOKEN", "s3cr3t-one"), ("DB_PASSWORD", "error")];
    let environment = environment.map(|(name, value)| (name.into(), value.into()));
    mask_secrets(&mut case, &environment.into());
    assert_eq!(
        texts(&case),
        ["got REDACTED and REDACTED", "x7 stays", "an error stays"]
    );
    assert_eq!(
        case.command.join(" "),
        "app --password REDACTED --token REDACTED in"
    );
}

#[test]
fn a_private_key_is_masked_line_by_line() {
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    let body = "QUJD".repeat(16);
    let text = masked(&[&begin, &body, "rank 1 failed", "QQ==", &end, "done"]);
    assert_eq!(
        text,
        format!("{begin}\nREDACTED\nrank 1 failed\nREDACTED\n{end}\ndone")
    );
    assert_eq!(
        masked(&[&format!("{begin}\\n{body}\\n{end}")]),
        format!("{begin}REDACTED{end}")
    );
}

fn anonymized(hosts: &str, user: &str, lines: &[&str]) -> Case {
    let mut node = Node::default();
    (node.system.user, node.system.home) = (user.into(), Some(format!("/gpfs/chem/{user}")));
    let mut case = case_with(lines);
    case.nodes.push(NodeGroup {
        hosts: hosts.into(),
        count: 1,
        node,
    });
    let mut pseudonyms = Pseudonyms::default();
    pseudonyms.learn(&mut case);
    pseudonyms.replace(&mut case);
    case
}

#[test]
fn hosts_keep_their_ranges() {
    let lines = [
        "mpirun -n2 -H n2,n1 on n[2,1] n12x ompi.n1.1000",
        "r2c01.hpc.uni.edu is r[1-2]c[01-02]",
        "jdoe@n1:/gpfs/chem/jdoe/run",
    ];
    let case = anonymized("n[1-2],r[1-2]c[01-02].hpc.uni.edu", "jdoe", &lines);
    assert_eq!(
        case.nodes[0].hosts,
        "host-a[1-2],host-b[01-02],host-c[01-02].site-a.example"
    );
    assert_eq!(
        texts(&case),
        [
            "mpirun -n2 -H host-a2,host-a1 on host-a[2,1] n12x ompi.host-a1.1000",
            "host-c01.site-a.example is host-b[01-02],host-c[01-02]",
            "user-a@host-a1:/home/user-a/run",
        ]
    );
}

#[test]
fn a_name_that_is_a_word_is_replaced_only_as_a_name() {
    let case = anonymized(
        "mpi,localhost",
        "test",
        &["[mpi:12] srun --mpi=pmix: the mpi test failed in /home/test on localhost"],
    );
    assert_eq!(
        texts(&case),
        ["[host-a:12] srun --mpi=pmix: the mpi test failed in /home/user-a on localhost"]
    );
    assert_eq!(case.nodes[0].hosts, "host-a,localhost");
    assert_eq!(case.nodes[0].node.system.user, "user-a");
    let line = "/srv/home/ucx.conf:1: mpirun has detected an attempt to run as root.";
    assert_eq!(texts(&anonymized("n1", "root", &[line])), [line]);
}

#[test]
fn every_home_is_replaced_even_if_its_name_is_a_word() {
    let line =
        "/home/error/app: /global/homes/f/file/lib /Users/jo.doe /home1/0123/node ~error: error";
    assert_eq!(
        texts(&anonymized("n1", "root", &[line])),
        [
            "/home/user-a/app: /global/homes/f/user-b/lib /Users/user-c /home1/0123/user-d ~user-a: error"
        ]
    );
}

#[test]
fn a_huge_range_in_a_line_is_not_expanded() {
    let case = anonymized("n1", "root", &["on host n[1-4000000000], n[1-2]"]);
    assert_eq!(texts(&case), ["on host REDACTED, host-a[1-2]"]);
}

#[test]
fn addresses_keep_their_subnets_and_versions_stay() {
    let stay = "127.0.0.1 ::1 0.0.0.0 255.255.255.0 172.17.0.1 Open MPI 4.1.7.1 libfabric/1.15.2.0 \
        libx.so.10.2.3.4 version 10.2.0.1 12:34:56 0000:3b:00.0 std::bad_alloc [n:12:0:34] fe80::";
    let lines = [
        "connect to 10.3.7.20:1024 from 10.3.7.21/24 in 10.3.7.0/24, not 131.9.8.7",
        "gid:0000:0000:0000:0000:0000:ffff:0a03:0714 ::ffff:10.3.7.20",
        "fe80::a:b:c:d1/64 2a01:4f8::7 fe80:0000:0000:0000:000a:000b:000c:00d1 52:54:00:ab:cd:ef",
        stay,
    ];
    assert_eq!(
        texts(&anonymized("", "root", &lines)),
        [
            "connect to 240.0.0.10:1024 from 240.0.0.11/24 in 240.0.0.0/24, not 241.0.0.10",
            "gid:0000:0000:0000:0000:0000:ffff:f000:000a ::ffff:240.0.0.10",
            "fe80::1/64 2001:db8:0:1::2 fe80:0000:0000:0000:0000:0000:0000:0001 02:00:00:00:00:01",
            stay,
        ]
    );
}

#[test]
fn a_secret_is_masked_amid_any_text() {
    let parts = [
        "token", "=", ":", "::", "'", "\"", "\\", " ", "é", "--", "a1", "@", "://", "[", "1-2]",
        "1.2.", "n1",
    ];
    crate::property::check(300, crate::property::text_of(&parts, 0..13), |line| {
        let text = masked(&[&format!("{line} PASSWORD=zq9zq9 {line}")]);
        let mut case = anonymized("n1", "jdoe", &[&text]);
        case.visit("", &mut |_, text| assert!(!text.contains("zq9"), "{line}"));
    });
}
