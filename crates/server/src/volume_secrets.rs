//! Plugins' secrets that are kept in Variables. They are decrypted for one call, and stored nowhere else.

use pannier_model::{NodeId, Secrets, VariableKey};

use crate::{Error, Server};

impl Server {
    /// For a node that has a disk or a call whose secrets are in the variable.
    pub(crate) async fn secrets_for(&self, node: NodeId, variable: &VariableKey) -> Result<Option<Secrets>, Error> {
        let assignment = self.state().assignment(node).unwrap_or_default();
        let (of_disks, of_calls) = (assignment.disks.iter(), assignment.calls.iter());
        let named = of_disks.map(|it| &it.secrets).chain(of_calls.map(|it| &it.secrets));
        let mut named = named.chain(assignment.errands.iter().map(|it| &it.secrets));
        if !named.any(|secrets| secrets.variable.as_ref() == Some(variable)) {
            return Err(Error::Invalid("the node has no call to make with it".into()));
        }
        Ok(self.read_variable(&variable.namespace, &variable.path).await?.map(Secrets::from))
    }

    /// The result must not be put in a command.
    pub(crate) async fn revealed(&self, secrets: &Secrets) -> Result<Secrets, Error> {
        let Some(VariableKey { namespace, path }) = &secrets.variable else { return Ok(secrets.clone()) };
        let missing = || format!("secrets_variable: there is no variable {path:?} in namespace {namespace:?}");
        let mut items = self.read_variable(namespace, path).await?.ok_or_else(|| Error::Invalid(missing()))?;
        items.extend(secrets.given.clone());
        Ok(items.into())
    }
}
