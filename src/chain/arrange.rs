//! Puts a chain's calls into their phases, with the frames of its providers around them.

use std::collections::BTreeSet;

use super::Binder;
use super::frames::{Argument, Call, Frame, Session};
use crate::cfg::Cfg;
use crate::discover::model::{Kind, ProviderId};

impl Binder<'_, '_, '_> {
    pub(super) fn arrange(&mut self, calls: Vec<Call>) {
        let model = self.model;
        let config = self.app.config;
        let state_provider = config.state_provider();
        let appends = calls.iter().any(Call::appends);
        self.frames.sessions = self.sessions(&calls);
        let frames = &mut self.frames;
        let mut begun = BTreeSet::new();
        let mut begin = |providers: &[ProviderId]| -> Vec<_> {
            providers
                .iter()
                .copied()
                .filter(|provider| begun.insert(*provider))
                .map(Frame::Begin)
                .collect()
        };

        if let Kind::Custom(batcher) = &self.chain.kind {
            let batcher = self.app.paths.ty(&batcher.ty, &self.chain.cfg, &batcher.span);
            frames.add(model, Vec::new(), Frame::Split(batcher));
        }
        for saga in frames.sagas.keys() {
            if frames.sagas[saga].has_rivals && frames.sagas[saga].can_time_out() {
                frames.add(model, begin(&[state_provider]), Frame::ClaimTimeout(saga));
            }
        }
        for saga in frames.sagas.keys() {
            frames.add(model, begin(&[state_provider]), Frame::LoadSaga(saga));
            if frames.sagas[saga].has_one_path() {
                frames.add(model, Vec::new(), Frame::ExpectSaga(saga));
            }
        }
        for (position, call) in calls.into_iter().enumerate() {
            let mut preludes = begin(&call.sessions().collect::<Vec<_>>());
            for (stream, _) in
                frames.streams.iter_enumerated().filter(|(_, it)| it.position == position)
            {
                preludes.extend(
                    begin(&[state_provider]).into_iter().chain([Frame::LoadStream(stream)]),
                );
            }
            frames.add(model, preludes, Frame::Call(call));
        }
        if appends {
            frames.add(model, begin(&[state_provider]), Frame::AppendEvents);
        }
        for saga in frames.sagas.keys() {
            frames.add(model, Vec::new(), Frame::SaveSaga(saga));
        }

        let providers: Vec<_> = frames.sessions.iter().map(|session| session.provider).collect();
        // A guard also takes away what `begin` has set for it, so even an unused session has one.
        let guarded =
            providers.iter().filter(|provider| config.providers[**provider].guard.is_some());
        let guards = guarded.map(|&it| (it, Frame::Guard(it)));
        for (provider, frame) in guards.chain(config.store.map(|it| (it, Frame::SaveOutbox(it)))) {
            frames.add(model, begin(&[provider]), frame);
        }
        for provider in providers {
            frames.add(model, Vec::new(), Frame::Commit(provider));
        }
        frames.add(model, Vec::new(), Frame::Flush);
    }

    fn may_write(&self, call: &Call, provider: ProviderId) -> bool {
        let step = &self.model.steps[call.step];
        let takes_session = call.arguments.contains(&Argument::Session(provider));
        let adds_rows = call.appends() || (call.sends() && !step.phase.is_after_commit());
        (takes_session && !step.is_read_only)
            || (adds_rows && provider == self.app.config.state_provider())
    }

    /// The store commits last, so that no message leaves for a write that another provider lost.
    fn sessions(&self, calls: &[Call]) -> Vec<Session> {
        let config = self.app.config;
        let frames = &self.frames;
        let mut sessions: Vec<Session> = Vec::new();
        for (call, provider) in
            calls.iter().flat_map(|call| call.sessions().map(move |it| (call, it)))
        {
            match sessions.iter_mut().find(|known| known.provider == provider) {
                Some(known) => known.cfg = Cfg::either([known.cfg.clone(), call.cfg.clone()]),
                None => sessions.push(Session {
                    provider,
                    cfg: call.cfg.clone(),
                    is_lazy: false,
                    only_reads: false,
                }),
            }
        }
        let provider = config.state_provider();
        let is_used = sessions.extract_if(.., |it| it.provider == provider).count() > 0
            || frames.streams.len() + frames.sagas.len() > 0
            || calls.iter().any(Call::appends);
        if is_used || config.store.is_some() {
            sessions.push(Session {
                provider,
                cfg: self.chain.cfg.clone(),
                is_lazy: !is_used,
                only_reads: false,
            });
        }
        for session in &mut sessions {
            session.only_reads = config.providers[session.provider].begin_reading.is_some()
                && self.chain.endpoint().is_some()
                && !calls.iter().any(|call| self.may_write(call, session.provider));
        }
        sessions
    }
}
