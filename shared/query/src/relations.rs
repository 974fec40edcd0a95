//! The names of a statement's tables, which may have more parts than DataFusion takes.

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::{Ident, ObjectName, Query, Statement, TableFactor, VisitMut, VisitorMut};

pub(crate) const NO_NAMESPACE: &str = "tables";

struct Relations<F> {
    /// One for each query that is being visited, the innermost last.
    scopes: Vec<Scope>,
    visit: F,
}

/// The names that one query's WITH defines.
struct Scope {
    names: Vec<String>,
    /// How many of them can be used yet: each after its definition, or within it if recursive.
    usable: usize,
}

impl Scope {
    fn has(&self, name: &str) -> bool {
        self.names.iter().take(self.usable).any(|own| own == name)
    }
}

impl<F: FnMut(&mut ObjectName)> VisitorMut for Relations<F> {
    type Break = Infallible;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Infallible> {
        if let Statement::ExplainTable { table_name, .. } = statement {
            (self.visit)(table_name);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.scopes.push(Scope {
            names: named.map(|table| table.alias.name.value.to_lowercase()).collect(),
            usable: usize::from(query.with.as_ref().is_some_and(|with| with.recursive)),
        });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.scopes.pop();
        // A query's definitions are the first queries visited within it.
        if let Some(outer) = self.scopes.last_mut() {
            outer.usable += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, args: None, .. } = table
            && !self.scopes.iter().any(|scope| scope.has(&dotted(name).to_lowercase()))
        {
            (self.visit)(name);
        }
        ControlFlow::Continue(())
    }
}

fn dotted(name: &ObjectName) -> String {
    Vec::from_iter(name.0.iter().filter_map(|part| Some(&*part.as_ident()?.value))).join(".")
}

/// Each once, whatever its letter case.
pub(crate) fn names(statement: &Statement) -> Vec<String> {
    let mut names = Vec::<String>::new();
    let visit = |name: &mut ObjectName| {
        let name = dotted(name);
        if names.iter().all(|other| other.to_lowercase() != name.to_lowercase()) {
            names.push(name);
        }
    };
    _ = statement.clone().visit(&mut Relations { scopes: Vec::new(), visit });
    names
}

/// As DataFusion knows the table: all but the last part is one name.
pub(crate) fn split(name: &str) -> (String, String) {
    let (namespace, table) = name.rsplit_once('.').unwrap_or((NO_NAMESPACE, name));
    (namespace.to_lowercase(), table.to_lowercase())
}

pub(crate) fn qualify(statement: &mut Statement) {
    let visit = |name: &mut ObjectName| {
        let (namespace, table) = split(&dotted(name));
        *name = vec![Ident::with_quote('"', namespace), Ident::with_quote('"', table)].into();
    };
    _ = statement.visit(&mut Relations { scopes: Vec::new(), visit });
}
