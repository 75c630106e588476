//! Reads qstat's XML.

/// The contents of the elements with a name. Some versions write XML that no parser accepts.
pub(super) fn elements<'x>(xml: &'x str, name: &str) -> Vec<&'x str> {
    let (start, end) = (format!("<{name}"), format!("</{name}>"));
    let parts = xml
        .split(&start)
        .skip(1)
        .filter(|it| it.starts_with(['>', ' ']));
    let content = |part: &'x str| Some(part.split_once('>')?.1.split_once(&end)?.0);
    parts.filter_map(content).collect()
}

/// The texts of the elements at a path such as `list/item`.
pub(super) fn texts(xml: &str, path: &str) -> Vec<String> {
    let found = path.split('/').fold(vec![xml], |outer, name| {
        outer.iter().flat_map(|it| elements(it, name)).collect()
    });
    let entities = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&apos;", "'"),
        ("&amp;", "&"),
    ];
    let plain = |text: &str| {
        entities
            .iter()
            .fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    };
    found.into_iter().map(plain).collect()
}

pub(super) fn text(xml: &str, path: &str) -> String {
    texts(xml, path).into_iter().next().unwrap_or_default()
}
