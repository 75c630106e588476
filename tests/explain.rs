//! `mpi-doctor explain`, on one failure saved in many ways.
#![allow(clippy::unwrap_used)]

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const CAUSE: &str = "[1700000000.123456] [n1:4242 :0]      ucp_worker.c:1415 UCX  ERROR uct_iface_open(ud_verbs/mana_0:1) failed: Address not valid\n";
const AFTERMATH: &str = "\
Abort(1090191) on node 0: Fatal error in internal_Init: Other MPI error, error stack:
MPIDI_UCX_init_worker(86):  ucx function returned with failed status
";

fn explain(paths: &[&Path]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mpi-doctor"));
    command
        .args(["explain", "--format", "json"])
        .args(paths)
        .env_clear()
        .output()
        .unwrap()
}

fn explain_bytes(files: &[&[u8]]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..files.len())
        .map(|at| folder.path().join(format!("{at}.log")))
        .collect();
    for (path, bytes) in paths.iter().zip(files) {
        std::fs::write(path, bytes).unwrap();
    }
    explain(&paths.iter().map(|path| path.as_path()).collect::<Vec<_>>())
}

fn assert_diagnosed(form: &str, files: &[&[u8]]) -> Value {
    let run = explain_bytes(files);
    assert_eq!(
        run.status.code(),
        Some(1),
        "{form}: {}",
        String::from_utf8_lossy(&run.stderr)
    );
    let report: Value = serde_json::from_slice(&run.stdout).unwrap();
    assert_eq!(report["outcome"], "init-failed", "{form}");
    assert_eq!(
        report["findings"][0]["id"], "ucx-mana-cannot-open",
        "{form}"
    );
    report
}

fn log() -> String {
    format!("starting\n{CAUSE}{AFTERMATH}")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

#[test]
fn evidence_has_its_file_and_line() {
    let report = assert_diagnosed("plain", &[log().as_bytes()]);
    let source = report["findings"][0]["evidence"][0]["source"]
        .as_str()
        .unwrap();
    assert!(source.ends_with("/0.log:2"), "{source}");
}

#[test]
fn text_in_any_form() {
    let each_line = |prefix: &str, end: &str| -> String {
        log()
            .lines()
            .map(|line| format!("{prefix}{line}{end}"))
            .collect()
    };
    let cut = |line: &str| {
        line.as_bytes()
            .chunks(80)
            .flat_map(|row| [row, b"\n"].concat())
            .collect::<Vec<_>>()
    };
    let steps: String = (0..3000)
        .map(|step| format!("step {step}: residual 1e-3\n"))
        .collect();
    let utf16 = |bytes: fn(u16) -> [u8; 2], mark: &str| {
        (mark.to_owned() + &log())
            .encode_utf16()
            .flat_map(bytes)
            .collect()
    };
    let forms: [(&str, Vec<u8>); 8] = [
        (
            "mailed from CI",
            each_line("> 2026-03-01T10:15:42.1Z \x1b[31m 3: ", "\x1b[0m\r\n").into(),
        ),
        ("carriage returns", each_line("", "\r").into()),
        ("a word a line", log().replace(' ', "\n").into()),
        ("cut at 80 columns", log().lines().flat_map(cut).collect()),
        ("after other output", (steps + &log()).into()),
        (
            "stray bytes",
            [b"caf\xe9 \0\xff\n", log().as_bytes()].concat(),
        ),
        ("UTF-16", utf16(u16::to_le_bytes, "\u{feff}")),
        ("UTF-16BE", utf16(u16::to_be_bytes, "\u{feff}")),
    ];
    for (form, bytes) in forms {
        assert_diagnosed(form, &[&bytes]);
    }
}

#[test]
fn compressed_in_several_frames() {
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0hi".to_vec();
    let (first, second) = (b"starting\n", log().into_bytes());
    assert_diagnosed("gzip", &[&[gzip(first), gzip(&second)].concat()]);
    assert_diagnosed("xz", &[include_bytes!("fixtures/two-streams.log.xz")]);
    assert_diagnosed(
        "zstd",
        &[&[skippable.clone(), zstd(first), skippable, zstd(&second)].concat()],
    );
    assert_diagnosed("twice", &[&gzip(&zstd(&second))]);
}

#[test]
fn two_files_in_either_order() {
    assert_diagnosed("out, err", &[CAUSE.as_bytes(), AFTERMATH.as_bytes()]);
    assert_diagnosed("err, out", &[AFTERMATH.as_bytes(), CAUSE.as_bytes()]);
}

#[test]
fn a_damaged_archive_gives_what_it_still_holds() {
    let whole = gzip(log().as_bytes());
    let report = assert_diagnosed("cut short", &[&whole[..whole.len() - 6]]);
    let notice = report["case"]["output"]["notices"][0].as_str().unwrap();
    assert!(notice.contains("cut short"), "{notice}");
}

#[test]
fn what_is_no_log_is_refused_with_the_reason() {
    for (run, reason) in [
        (
            explain(&[Path::new("/no/such.log")]),
            "/no/such.log: No such file",
        ),
        (explain(&[Path::new("/")]), "it is a folder"),
        (explain_bytes(&[b"PK\x03\x04...."]), "unzip it first"),
    ] {
        let said = String::from_utf8_lossy(&run.stderr);
        assert!(
            run.status.code() == Some(2) && said.contains(reason),
            "{said}"
        );
    }
}

fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mtime(1_700_000_000);
        builder.append_data(&mut header, name, *bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

/// A mail with a body, and one attachment named `job.out`.
fn mail(body_type: &str, body: &str, attachment: &[u8]) -> Vec<u8> {
    use base64::Engine;
    let attachment = base64::engine::general_purpose::STANDARD.encode(attachment);
    let mail = format!(
        "Subject: help\nMIME-Version: 1.0\nContent-Type: multipart/mixed;\n boundary=B\n\n\
         --B\nContent-Type: {body_type}\nContent-Transfer-Encoding: quoted-printable\n\n{body}\n\
         --B\nContent-Type: application/octet-stream; name=job.out\n\
         Content-Transfer-Encoding: base64\n\n{attachment}\n--B--\n"
    );
    mail.replace('\n', "\r\n").into()
}

#[test]
fn logs_in_a_tar_or_a_mail() {
    let log = log();
    let files = tar(&[("app", b"\x7fELF"), ("run/a.gz", &gzip(log.as_bytes()))]);
    let broken = log.replace("iface_", "if=\nace=5F");
    let html = format!("<p>{}</p>", broken.replace("valid\n", "valid<br>"));
    let forwarded = mail("text/plain", "See below.", log.as_bytes());
    let forwarded = [
        b"MIME-Version: 1.0\nContent-Type: message/rfc822\n\n",
        &forwarded[..],
    ];
    for (bytes, source) in [
        (files.clone(), "0.log/run/a.gz:2"),
        (zstd(&files), "0.log/run/a.gz:2"),
        (mail("text/plain", &broken, b""), "0.log/body:2"),
        (mail("text/html", &html, b""), "0.log/body:1"),
        (mail("text/plain", "Hi", log.as_bytes()), "0.log/job.out:2"),
        (
            mail("text/plain", "Hi", &gzip(&files)),
            "job.out/run/a.gz:2",
        ),
        (forwarded.concat(), "attachment/job.out:2"),
        (
            format!("Date: today\nSubject: job 7\n{log}").into(),
            "0.log:4",
        ),
    ] {
        let report = assert_diagnosed(source, &[&bytes]);
        let found = &report["findings"][0]["evidence"][0]["source"];
        assert!(found.as_str().unwrap().ends_with(source), "{found}");
    }
}

#[test]
fn a_tar_that_is_read_in_part_says_so() {
    let log = log();
    let mut many = vec![("log", log.as_bytes())];
    let cut = tar(&[many[0], ("more", b"more")])[..1100].to_vec();
    many.resize(20_001, (".hidden", b""));
    for (bytes, reason) in [(cut, "only in part"), (tar(&many), "20000 files")] {
        let notices = &assert_diagnosed(reason, &[&bytes])["case"]["output"]["notices"];
        assert!(notices.to_string().contains(reason), "{notices}");
    }
}

#[test]
fn an_archive_past_a_limit_or_without_a_log_is_refused() {
    let nested = (0..5).fold(log().into_bytes(), |inner, _| tar(&[("in", &inner)]));
    let enclosed = "MIME-Version: 1.0\nContent-Type: message/rfc822\n\n".repeat(201);
    for (bytes, reason) in [
        (tar(&[("app", b"\x7fELF")]), "no log (app: it is a program"),
        (nested, "too many other archives"),
        (tar(&[(&"n".repeat(2 << 20), b"")]), "1 MiB in a tar header"),
        (enclosed.into(), "200 mails"),
    ] {
        let run = explain_bytes(&[&bytes]);
        let said = String::from_utf8_lossy(&run.stderr);
        assert!(
            run.status.code() == Some(2) && said.contains(reason),
            "{said}"
        );
    }
}

#[test]
fn triage_takes_each_file_of_a_tar_as_a_job() {
    let (log, folder) = (log(), tempfile::tempdir().unwrap());
    let files = tar(&[
        ("a.out", log.as_bytes()),
        ("._a.out", b"attributes"),
        ("b.eml", &mail("text/plain", AFTERMATH, CAUSE.as_bytes())),
        ("c.out", b"starting\n"),
        ("core", b"\x7fELF"),
    ]);
    std::fs::write(folder.path().join("all.tgz"), gzip(&files)).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_mpi-doctor"));
    command.args(["triage", "--format", "json", "all.tgz"]);
    let run = command.current_dir(&folder).env_clear().output().unwrap();
    let triage: Value = serde_json::from_slice(&run.stdout).unwrap();
    assert_eq!(triage["total"], 3);
    let group = &triage["groups"][0];
    assert_eq!(
        group["inputs"],
        serde_json::json!(["all.tgz/a.out", "all.tgz/b.eml"])
    );
    assert_eq!(group["first_seen"], "2023-11-14T22:13:20Z");
    assert_eq!(triage["unreadable"][0]["input"], "all.tgz/core");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_failure_is_found_amid_many_lines_that_never_repeat() {
    let word = |number: u32| {
        format!("{number:o}")
            .bytes()
            .map(|digit| char::from(digit - b'0' + b'p'))
            .collect::<String>()
    };
    let lines = |range: std::ops::Range<u32>| range.map(|at| word(at) + "\n").collect::<String>();
    let text = lines(0..10_000) + &log() + &lines(10_000..11_000);
    assert_diagnosed("varied", &[text.as_bytes()]);
}

#[test]
fn an_empty_log_is_unknown() {
    let run = explain_bytes(&[b""]);
    assert_eq!(
        serde_json::from_slice::<Value>(&run.stdout).unwrap()["outcome"],
        "unknown"
    );
    assert!(String::from_utf8_lossy(&run.stderr).contains("no text"));
}
