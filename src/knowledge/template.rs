//! Templates and conditions, run within bounds on untrusted values.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use minijinja::{Environment, Error, OutputSpanKind, UndefinedBehavior, Value};

use super::quoting::Script;

/// Instructions that one template may run.
const FUEL: u64 = 5_000;
/// Bytes that one template may give.
const LONGEST: usize = 8 << 10;

static ENGINE: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::Chainable);
    engine.set_fuel(Some(FUEL));
    engine.set_recursion_limit(50);
    engine.set_formatter(|output, state, value| match value.as_str() {
        Some(text) if text.len() > LONGEST => Err(too_long()),
        _ if value.is_none() => Ok(()),
        _ => minijinja::escape_formatter(output, state, value),
    });
    for unbounded in ["range", "namespace", "debug"] {
        engine.remove_global(unbounded);
    }
    engine
});

fn too_long() -> Error {
    let detail = format!("the result is longer than {LONGEST} bytes");
    Error::new(minijinja::ErrorKind::InvalidOperation, detail)
}

fn describe(error: Error) -> String {
    match error.detail() {
        Some(detail) => format!("{}: {detail}", error.kind()),
        None => error.kind().to_string(),
    }
}

fn is_constant(source: &str) -> bool {
    !["{{", "{%", "{#"].iter().any(|mark| source.contains(mark))
}

fn bounded(text: String) -> Result<String, String> {
    match text.len() > LONGEST {
        true => Err(describe(too_long())),
        false => Ok(text),
    }
}

/// Fills in a template.
pub(crate) fn render(source: &str, variables: &Value) -> Result<String, String> {
    if is_constant(source) {
        return Ok(source.into());
    }
    let text = ENGINE.render_str(source, variables.clone());
    bounded(text.map_err(describe)?)
}

/// Fills in a shell command, with each value quoted for the place where it stands.
pub(crate) fn render_command(source: &str, variables: &Value) -> Result<String, String> {
    if is_constant(source) {
        return Ok(source.into());
    }
    let template = ENGINE.template_from_str(source).map_err(describe)?;
    let (text, spans) = template
        .render_with_spans(variables.clone())
        .map_err(describe)?;
    let mut script = Script::default();
    for span in spans {
        let part = text.get(span.output_range()).unwrap_or_default();
        let is_authors = |quote| source.contains(&format!("{quote}{part}{quote}"));
        if span.kind() == OutputSpanKind::Raw || is_authors('"') || is_authors('\'') {
            script.push_code(part);
        } else {
            script.push_value(part);
        }
    }
    bounded(script.finish())
}

/// Evaluates a `when`.
pub(crate) fn holds(expression: &str, variables: &Value) -> Result<bool, String> {
    let expression = ENGINE.compile_expression(expression).map_err(describe)?;
    let value = expression.eval(variables.clone()).map_err(describe)?;
    Ok(value.is_true())
}

/// The variables that a template reads, or its syntax error.
pub(super) fn variables(source: &str) -> Result<BTreeSet<String>, String> {
    if is_constant(source) {
        return Ok(BTreeSet::new());
    }
    let template = ENGINE.template_from_str(source).map_err(describe)?;
    Ok(template.undeclared_variables(false).into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_values_are_empty() {
        let text = render("{{ a.b.c }}{{ none }}{{ d or 'x' }}", &Value::UNDEFINED);
        assert_eq!(text.unwrap(), "x");
    }

    #[test]
    fn runaway_templates_are_stopped() {
        for source in [
            "{% for a in 'x' * 999 %}{% for b in 'x' * 999 %}{% endfor %}{% endfor %}",
            "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
            "{{ 'x' * 99999 }}",
            "{% include '/etc/passwd' %}",
        ] {
            assert!(render(source, &Value::UNDEFINED).is_err(), "{source}");
        }
    }

    #[test]
    fn a_templates_own_text_is_not_quoted() {
        let variables = Value::from_pairs([("name", "a b")]);
        let command = render_command(r#"ls {{ folder or "$HOME" }} {{ name }}"#, &variables);
        assert_eq!(command.unwrap(), "ls $HOME 'a b'");
    }
}
