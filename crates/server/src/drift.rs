//! Has each provider's list compared with the attachments, for as long as this server leads.

use std::collections::BTreeMap;
use std::sync::Arc;

use pannier_model::PluginId;
use pannier_volumes::{SURVEY_INTERVAL, SURVEY_REPEAT, Surveyor};
use tokio::time::sleep;

use crate::Server;
use crate::term::Term;

impl Server {
    /// Each plugin has a task of its own, so that a slow one holds up no other.
    pub(crate) async fn survey_providers(self, term: Arc<Term>) {
        let mut surveys = BTreeMap::new();
        loop {
            sleep(SURVEY_REPEAT.to_std()).await;
            let state = self.state();
            let able = state.plugins().filter(|it| it.controller.is_some_and(|can| can.lists && can.lists_attachments));
            let mut running = std::mem::take(&mut surveys);
            for plugin in able.map(|plugin| plugin.id.clone()) {
                let ends_when_dropped = running.remove(&plugin).unwrap_or_else(|| {
                    let ended = term.ended.child_token();
                    let survey = self.clone().survey(term.clone(), plugin.clone());
                    tokio::spawn(ended.clone().run_until_cancelled_owned(survey));
                    ended.drop_guard()
                });
                surveys.insert(plugin, ends_when_dropped);
            }
        }
    }

    async fn survey(self, term: Arc<Term>, plugin: PluginId) {
        let mut surveyor = Surveyor::default();
        loop {
            let before = self.state();
            let pause = match self.survey_places(&plugin).await {
                Ok(listed) => {
                    let drift = surveyor.compare(&before, &self.state(), &plugin, &listed);
                    for command in drift.commands {
                        let _found_again = term.submit(command).await;
                    }
                    drift.next_survey_in
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot compare the attachments of plugin {plugin:?} with its list");
                    SURVEY_INTERVAL
                }
            };
            sleep(pause.to_std()).await;
        }
    }
}
