//! Plugins' secrets and mount flags. They are sealed before they reach the log, or kept in a variable, and are opened for one call.

use pannier_model::{
    Assignment, Job, MountOptions, Namespace, NodeId, Properties, SealedSecret, Secrets, Usage, VariableKey, Work,
};

use crate::{Error, Server};

fn place(namespace: &Namespace) -> String {
    format!("volume\0{namespace}")
}

fn has_no_call() -> Error {
    Error::Invalid("the node has no call to make with them".into())
}

impl Server {
    /// A value that is the same as in `earlier` takes its form from there, so that it counts as no change.
    pub(crate) async fn keep_unchanged(&self, secrets: &mut Properties, earlier: Option<&Properties>) {
        for (name, value) in secrets {
            if let Some(kept) = earlier.and_then(|earlier| earlier.get(name))
                && self.open(kept).await.is_ok_and(|clear| clear == *value)
            {
                value.clone_from(kept);
            }
        }
    }

    pub(crate) async fn seal_secrets(&self, namespace: &Namespace, secrets: &mut Properties) -> Result<(), Error> {
        for (name, value) in secrets {
            match SealedSecret::read(value) {
                Some(sealed) if sealed.namespace == *namespace => {}
                Some(_) => return Err(Error::Invalid(format!("secret {name:?} is another namespace's"))),
                None => {
                    let sealed =
                        self.seal_comparably(&place(namespace), &[(String::new(), value.clone())].into()).await?;
                    *value = SealedSecret { namespace: namespace.clone(), sealed }.to_string();
                }
            }
        }
        Ok(())
    }

    /// Seals the secrets and mount flags in a job's `volume` blocks. Flags that release 0.1.0 stored in the clear
    /// stay as they are, since a change would restart the job. A dry run seals nothing, since that may make a key.
    pub async fn seal_job(&self, job: &mut Job, is_dry_run: bool) -> Result<(), Error> {
        let stored = self.state().job(&job.key()).map(|record| record.current.spec.clone());
        let to = (!is_dry_run).then_some(&job.namespace);
        for group in &mut job.task_groups {
            for (name, request) in &mut group.volumes {
                let earlier = stored.as_ref().and_then(|job| job.group(&group.name)?.volumes.get(name));
                if let Some(options) = &mut request.mount_options {
                    self.seal_flags(options, earlier.and_then(|it| it.mount_options.as_ref()), to).await?;
                }
                let Some(recipe) = &mut request.create else { continue };
                let earlier = earlier.and_then(|it| it.create.as_ref());
                self.seal_changes(&mut recipe.plugin_secrets, earlier.map(|it| &it.plugin_secrets), to).await?;
                if let Some(options) = &mut recipe.mount_options {
                    self.seal_flags(options, earlier.and_then(|it| it.mount_options.as_ref()), to).await?;
                }
            }
        }
        Ok(())
    }

    async fn seal_changes(
        &self,
        secrets: &mut Properties,
        earlier: Option<&Properties>,
        to: Option<&Namespace>,
    ) -> Result<(), Error> {
        self.keep_unchanged(secrets, earlier).await;
        match to.filter(|_| earlier != Some(secrets)) {
            Some(namespace) => self.seal_secrets(namespace, secrets).await,
            None => Ok(()),
        }
    }

    /// Without a namespace nothing new is sealed.
    pub(crate) async fn seal_flags(
        &self,
        options: &mut MountOptions,
        earlier: Option<&MountOptions>,
        to: Option<&Namespace>,
    ) -> Result<(), Error> {
        let mut flags = options.secret_flags();
        self.seal_changes(&mut flags, earlier.map(MountOptions::secret_flags).as_ref(), to).await?;
        options.set_secret_flags(flags);
        Ok(())
    }

    /// Of options that are stored. The result must not be put in a command.
    pub(crate) async fn revealed_flags(&self, options: &MountOptions) -> Result<MountOptions, Error> {
        let mut revealed = options.clone();
        revealed.set_secret_flags(self.open_all(options.secret_flags()).await?.given);
        Ok(revealed)
    }

    async fn open(&self, value: &str) -> Result<String, Error> {
        let Some(SealedSecret { namespace, sealed }) = SealedSecret::read(value) else { return Ok(value.into()) };
        Ok(self.unseal(&place(&namespace), &sealed).await?.into_values().collect())
    }

    async fn open_all(&self, mut secrets: Properties) -> Result<Secrets, Error> {
        for value in secrets.values_mut() {
            *value = self.open(value).await?;
        }
        Ok(secrets.into())
    }

    /// Those of the node's claims, disks, calls and chores, and their mount flags.
    fn assigned_secrets(&self, node: NodeId) -> Vec<Secrets> {
        let Assignment { allocs, disks, calls, errands, chores, .. } =
            self.state().assignment(node).unwrap_or_default();
        let claims = allocs.into_iter().flat_map(|it| it.claims).map(|it| (it.usage, Secrets::default()));
        let disks = disks.into_iter().map(|it| (it.usage, it.secrets));
        let calls = calls.into_iter().map(|it| (it.usage, it.secrets));
        let errands = errands.into_iter().map(|it| match it.work {
            Work::Create { volume, .. } => (Usage { mount_options: volume.mount_options, ..it.usage }, it.secrets),
            _ => (it.usage, it.secrets),
        });
        let stores = chores.into_iter().filter_map(|it| it.store).map(|it| (Usage::default(), it.secrets.into()));
        let all = claims.chain(disks).chain(calls).chain(errands).chain(stores);
        all.flat_map(|(usage, secrets)| [usage.mount_options.secret_flags().into(), secrets]).collect()
    }

    pub(crate) async fn secrets_for(&self, node: NodeId, variable: &VariableKey) -> Result<Option<Secrets>, Error> {
        if !self.assigned_secrets(node).iter().any(|secrets| secrets.variable.as_ref() == Some(variable)) {
            return Err(has_no_call());
        }
        Ok(self.read_variable(&variable.namespace, &variable.path).await?.map(Secrets::from))
    }

    pub(crate) async fn open_for(&self, node: NodeId, sealed: Properties) -> Result<Secrets, Error> {
        let is_assigned = self.assigned_secrets(node).iter().any(|secrets| secrets.given == sealed);
        if is_assigned { self.open_all(sealed).await } else { Err(has_no_call()) }
    }

    /// Of secrets that are stored. The result must not be put in a command.
    pub(crate) async fn revealed(&self, secrets: &Secrets) -> Result<Secrets, Error> {
        self.with_variable(&secrets.with(&self.open_all(secrets.given.clone()).await?)).await
    }

    /// The same for those that a user has just given. Nothing in them is opened, since nothing says whose they are.
    pub(crate) async fn with_variable(&self, secrets: &Secrets) -> Result<Secrets, Error> {
        let Some(VariableKey { namespace, path }) = &secrets.variable else { return Ok(secrets.clone()) };
        let missing = || format!("secrets_variable: there is no variable {path:?} in namespace {namespace:?}");
        let mut items = self.read_variable(namespace, path).await?.ok_or_else(|| Error::Invalid(missing()))?;
        items.extend(secrets.given.clone());
        Ok(items.into())
    }
}
