//! Follows lists, pipelines, conditions and loops.

use super::{Doubt, Interpreter, Jump, SUCCESS, Status, Step};
use crate::script::syntax::{Pipeline, Stage, Syntax};
use crate::script::words;

pub(super) const DEEPEST: usize = 60;
/// A loop that goes on for longer waits for something that a step would do.
const MOST_ROUNDS: usize = 1000;

impl Interpreter {
    /// Runs the statements among some nodes.
    pub(super) fn block(&mut self, nodes: &[Syntax<'_>]) -> Step {
        self.depth += 1;
        let result = self.statements(nodes);
        self.depth -= 1;
        result
    }

    fn statements(&mut self, nodes: &[Syntax<'_>]) -> Step {
        let mut status = SUCCESS;
        for (at, &node) in nodes.iter().enumerate().filter(|(_, node)| node.is_code()) {
            self.move_to(node);
            if node.has_error() {
                return Err(Jump::Stop("its syntax is not understood".into()));
            } else if self.depth > DEEPEST {
                return Err(Jump::Stop("it is nested too deeply".into()));
            }
            let list = node.pipelines();
            status = match nodes.get(at + 1).map(|next| next.kind()) {
                Some("&") => self
                    .subshell(|this| this.list(&list, SUCCESS))
                    .and(Ok(SUCCESS))?,
                _ => self.list(&list, SUCCESS)?,
            };
            self.state.last = status;
        }
        Ok(status)
    }

    fn list(&mut self, list: &[Pipeline<'_>], mut status: Status) -> Step {
        for (at, pipeline) in list.iter().enumerate() {
            match (pipeline.runs_after_success, status) {
                (Some(_), Status::Unknown(doubt)) => {
                    return self.fork(doubt, 2, &|this, way| {
                        this.list(&list[at..], Status::Known(i32::from(way == 1)))
                    });
                }
                (Some(wanted), known) if wanted != (known == SUCCESS) => continue,
                _ => {}
            }
            status = match self.pipeline(&pipeline.stages)? {
                Status::Known(code) if pipeline.negated => Status::Known(i32::from(code == 0)),
                status => status,
            };
            self.state.last = status;
        }
        Ok(status)
    }

    /// Runs the stages one after another, each with the output of the one before.
    fn pipeline(&mut self, stages: &[Stage<'_>]) -> Step {
        if let [only] = stages {
            return self.stage(only);
        }
        let (first_launch, mut status) = (self.launches.len(), SUCCESS);
        let mut piped = None;
        for (at, stage) in stages.iter().enumerate() {
            let (launched, written) = (self.launches.len(), self.written.len());
            let input = piped.take();
            let run = |this: &mut Self| match input {
                Some(input) => this.with_input(input, |this| this.stage(stage)),
                None => this.stage(stage),
            };
            let mut files = Vec::new();
            if at + 1 < stages.len() {
                piped = Some(self.capture(run)?.1);
            } else {
                status = self.subshell(run)?;
                files.extend(self.state.streams.output_file());
            }
            files.extend(self.written[written..].iter().cloned());
            for launch in &mut self.launches[first_launch..launched] {
                launch.add_output_files(&files);
            }
        }
        Ok(status)
    }

    /// Runs a command whose redirections are in place. `extra` are words that stood among those.
    pub(super) fn execute(&mut self, node: Syntax<'_>, extra: &[Syntax<'_>]) -> Step {
        let children = node.children();
        match node.kind() {
            "test_command" if node.text().starts_with("[[") => self.test(node),
            "command"
            | "variable_assignment"
            | "variable_assignments"
            | "declaration_command"
            | "unset_command"
            | "test_command" => self.simple_command(node, extra),
            "compound_statement" if node.text().starts_with("((") => {
                self.arithmetic(node, node.range().start + 2..node.range().end - 2)
            }
            "compound_statement" => self.block(&children),
            "subshell" => self.subshell(|this| this.block(&children)),
            "if_statement" => self.conditional(&children),
            "case_statement" => self.case(node),
            "for_statement" if node.text().starts_with("for") => self.for_each(node),
            "c_style_for_statement" => self.counting_loop(node),
            "while_statement" => {
                let until = node.text().starts_with("until");
                let condition = node.fields("condition");
                self.repeat(node, &|this, _| {
                    Ok(match this.block(&condition)? {
                        Status::Known(code) if until => Status::Known(i32::from(code == 0)),
                        status => status,
                    })
                })
            }
            "function_definition" => {
                if let Some((name, body)) = node.field("name").zip(node.field("body")) {
                    let body = (body.source.clone(), body.range());
                    self.state.functions.insert(name.text().into(), body);
                }
                Ok(SUCCESS)
            }
            _ => Ok(self.lose_since("this kind of statement is not replayed")),
        }
    }

    /// Runs the nodes from an `if`, `elif` or `else` on.
    fn conditional(&mut self, nodes: &[Syntax<'_>]) -> Step {
        let Some(then) = nodes.iter().position(|node| node.kind() == "then") else {
            return self.block(nodes);
        };
        let is_clause = |node: &Syntax<'_>| node.kind().ends_with("_clause");
        let end = nodes.iter().position(is_clause).unwrap_or(nodes.len());
        let mut clauses = nodes[end..].iter().copied().filter(is_clause);
        let mut otherwise = clauses.next().map(Syntax::children).unwrap_or_default();
        otherwise.extend(clauses);
        let go = |this: &mut Self, way| match way {
            0 => this.block(&nodes[then..end]),
            _ => this.conditional(&otherwise),
        };
        match self.block(&nodes[..then])? {
            Status::Unknown(doubt) => self.fork(doubt, 2, &go),
            status => go(self, usize::from(status != SUCCESS)),
        }
    }

    fn case(&mut self, node: Syntax<'_>) -> Step {
        let mut items = node.children();
        items.retain(|item| item.kind() == "case_item");
        let go = |this: &mut Self, way: usize| {
            let Some(item) = items.get(way) else {
                return Ok(SUCCESS);
            };
            if item.field("fallthrough").is_some() {
                this.lose_since("a case that falls through is not replayed");
            }
            let children = item.children();
            let start = children.iter().position(|child| child.kind() == ")");
            this.block(&children[start.unwrap_or(children.len())..])
        };
        let subject = self.checked_words(&node.fields("value"))?.concat();
        let value = self.shell.expand(&subject)?;
        for (at, item) in items.iter().enumerate() {
            let patterns = self.checked_words(&item.fields("value"))?.join("|");
            if let Some(doubt) = Doubt::among(&value).or(Doubt::within(&patterns)) {
                return self.fork(doubt, items.len() + 1, &go);
            }
            let code = format!("case {subject} in {patterns}) ;; *) builtin false;; esac");
            match self.shell.run(&code)?.status {
                0 => return go(self, at),
                1 => {}
                _ => return Ok(self.lose_since("a pattern is not understood")),
            }
        }
        Ok(SUCCESS)
    }

    fn for_each(&mut self, node: Syntax<'_>) -> Step {
        let name = node.field("variable").map_or("", Syntax::text);
        let list = match node.fields("value").as_slice() {
            [] => "\"$@\"".into(),
            values => self.checked_words(values)?.join(" "),
        };
        let values = self.shell.expand(&list)?;
        self.repeat(node, &|this, round| match values.get(round) {
            Some(value) if words::is_name(name) => {
                this.shell
                    .run(&format!("{name}={}", words::quoted(&[value])))?;
                this.move_to(node);
                this.note_assignment(name)?;
                Ok(Doubt::within(value).map_or(SUCCESS, Status::Unknown))
            }
            _ => Ok(Status::Known(1)),
        })
    }

    fn counting_loop(&mut self, node: Syntax<'_>) -> Step {
        let mut marks = node.children();
        marks.retain(|mark| ["((", ";", "))"].contains(&mark.kind()));
        let [open, first, second, close, ..] = marks[..] else {
            return Ok(self.lose_since("this loop is not understood"));
        };
        let between = |from: Syntax<'_>, to: Syntax<'_>| from.range().end..to.range().start;
        self.repeat(node, &|this, round| {
            let step = if round == 0 {
                between(open, first)
            } else {
                between(second, close)
            };
            this.arithmetic(node, step)?;
            this.arithmetic(node, between(first, second))
        })
    }

    /// Runs a loop's body for as long as `goes_on` succeeds. It is given the round, from 0.
    fn repeat(&mut self, node: Syntax<'_>, goes_on: &dyn Fn(&mut Self, usize) -> Step) -> Step {
        let body = node.field("body").map(Syntax::children).unwrap_or_default();
        let is_open_ended = node.kind() == "while_statement";
        let mut rounds_with_forks = 0;
        for round in 0.. {
            let forks = self.forks;
            let result = match goes_on(self, round)? {
                Status::Known(0) if round < MOST_ROUNDS && rounds_with_forks < 20 => {
                    self.block(&body)
                }
                Status::Known(1..) => break,
                status => {
                    self.move_to(node);
                    let doubt = match status {
                        Status::Unknown(doubt) => doubt,
                        Status::Known(_) => self.doubt("the end of this loop is not known"),
                    };
                    let once =
                        |this: &mut Self, way| this.block(if way == 0 { &body } else { &[] });
                    self.fork(doubt, 2, &once).and(Err(Jump::Break(1)))
                }
            };
            rounds_with_forks += usize::from(is_open_ended && self.forks > forks);
            match result {
                Ok(_) | Err(Jump::Continue(..=1)) => {}
                Err(Jump::Break(..=1)) => break,
                Err(Jump::Continue(loops)) => return Err(Jump::Continue(loops - 1)),
                Err(Jump::Break(loops)) => return Err(Jump::Break(loops - 1)),
                Err(other) => return Err(other),
            }
        }
        Ok(SUCCESS)
    }
}
