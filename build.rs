//! Embeds the built-in rules, and compiles the library that watches ranks.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "gnu") {
        // With the unwinder linked in, a bad libgcc_s on the library path cannot keep us from starting.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    embed_knowledge(&out)?;
    println!("cargo::rerun-if-changed=src/launch/shim_stop.c");
    compile("src/launch/shim.c", "-USTOP", &out.join("shim.so"))?;
    compile("src/launch/shim.c", "-DSTOP", &out.join("shim_stop.so"))?;
    compile(
        "src/scheduler/slurm_release.c",
        "-USTOP",
        &out.join("slurm_release.so"),
    )
}

/// Builds a preloaded library. It is C so that it is tiny and brings no runtime into a job.
fn compile(source: &str, variant: &str, library: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={source}");
    let mut compiler = cc::Build::new()
        .opt_level_str("s")
        .debug(false)
        .try_get_compiler()?
        .to_command();
    compiler.args([
        "-std=gnu11",
        "-shared",
        "-s",
        "-U_FORTIFY_SOURCE",
        "-fno-stack-protector",
        // Calls within the shim must not go to a program that defines MPI_Init itself.
        "-Wl,-Bsymbolic",
        variant,
        source,
        "-ldl",
        "-o",
    ]);
    match compiler.arg(library).status()?.success() {
        true => Ok(()),
        false => Err(format!("cannot compile {source}").into()),
    }
}

/// Lists the files of knowledge/: the path, the text, and the text as JSON without its samples.
/// Parsing every rule's TOML would take half the time of a small diagnosis.
fn embed_knowledge(out: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=knowledge");
    let mut files = Vec::new();
    for folder in std::fs::read_dir("knowledge")? {
        let folder = folder?.path();
        if folder.is_dir() {
            for file in std::fs::read_dir(folder)? {
                files.push(file?.path());
            }
        }
    }
    files.retain(|file| file.extension().is_some_and(|ending| ending == "toml"));
    files.sort();
    let (mut rules, mut definitions) = (String::new(), String::new());
    for file in files {
        let list = match file.starts_with("knowledge/named") {
            true => &mut definitions,
            false => &mut rules,
        };
        let root = r#"env!("CARGO_MANIFEST_DIR"), "/""#;
        let mut table = read_toml(&file)?;
        table.remove("sample");
        let json = serde_json::to_string(&table)?;
        writeln!(
            list,
            "({file:?}, include_str!(concat!({root}, {file:?})), {json:?}),"
        )?;
    }
    let mut merged = String::new();
    for (old, new) in read_toml(Path::new("knowledge/merged.toml"))? {
        writeln!(merged, "({old:?}, {new}),")?;
    }
    for (name, list) in [
        ("rules", rules),
        ("definitions", definitions),
        ("merged", merged),
    ] {
        std::fs::write(out.join(name).with_extension("rs"), format!("&[{list}]"))?;
    }
    Ok(())
}

fn read_toml(file: &Path) -> Result<toml::Table, Box<dyn Error>> {
    let table = toml::from_str(&std::fs::read_to_string(file)?);
    Ok(table.map_err(|error| format!("{}: {}", file.display(), error.message()))?)
}
