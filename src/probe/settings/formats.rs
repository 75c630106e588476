//! The formats of UCX's and libfabric's configuration files.

/// A line's number, and the variable and value that it sets. Of two, the later wins.
pub(super) type Entry<'t> = (usize, &'t str, &'t str);

/// UCX's INI file, in which `:` works like `=`.
///
/// A section with a condition on the processor or the machine is left out. Such sections tune speed,
/// and UCX's names for processors cannot be had without running it.
pub(super) fn ucx(text: &str) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    let mut applies = true;
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
        let pair = line.split_once(['=', ':']);
        match pair.map(|(name, value)| (name.trim(), value)) {
            _ if line.starts_with(['#', ';']) => {}
            _ if line.starts_with('[') => applies = true,
            Some((name, _)) if name.contains(' ') && !name.contains('_') => applies = false,
            Some((name, value)) if applies => {
                let value = value.split(" ;").next().unwrap_or(value);
                entries.push((number, name, value.trim()));
            }
            _ => {}
        }
    }
    entries
}

/// libfabric's `NAME=value`. It trims nothing, and the first line with a name wins.
pub(super) fn libfabric(text: &str) -> Vec<Entry<'_>> {
    let entry =
        |(number, line)| str::split_once(line, '=').map(|(name, value)| (number, name, value));
    let mut entries: Vec<_> = (1..).zip(text.lines()).filter_map(entry).collect();
    entries.retain(|(_, name, _)| !name.contains(char::is_whitespace));
    entries.reverse();
    entries
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn reads_ucx_conf() {
        let text =
            "UCX_TLS = rc ; why\n[Arm]\nCPU model=Grace\nUCX_A=1\n[all]\nUCX_B: mlx5_0:1\n#UCX_C=1";
        assert_eq!(ucx(text), [(1, "UCX_TLS", "rc"), (6, "UCX_B", "mlx5_0:1")]);
    }

    #[test]
    fn reads_libfabric_conf() {
        let text = "FI_PROVIDER = tcp\nFI_A=first ; kept\nFI_A=second\n";
        assert_eq!(
            libfabric(text),
            [(3, "FI_A", "second"), (2, "FI_A", "first ; kept")]
        );
    }

    #[test]
    fn each_entry_is_on_its_line() {
        crate::property::check(256, r"([=: \n\[é#;]|UCX_A){0,20}", |text| {
            for (number, name, value) in [ucx(&text), libfabric(&text)].concat() {
                let line = text.lines().nth(number - 1).unwrap();
                assert!(line.contains(name) && line.contains(value));
            }
        });
    }
}
