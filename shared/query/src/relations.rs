//! The names of a statement's tables, which may have more parts than DataFusion takes.

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::{Ident, ObjectName, Query, Statement, TableFactor, VisitMut, VisitorMut};

pub(crate) const NO_NAMESPACE: &str = "tables";

struct Relations<F> {
    /// What WITH has named so far.
    own: Vec<String>,
    visit: F,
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
        self.own.extend(named.map(|table| table.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, args: None, .. } = table
            && !self.own.contains(&dotted(name).to_lowercase())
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
    _ = statement.clone().visit(&mut Relations { own: Vec::new(), visit });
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
    _ = statement.visit(&mut Relations { own: Vec::new(), visit });
}
