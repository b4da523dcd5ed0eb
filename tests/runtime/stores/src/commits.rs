//! A hook and a message follow each provider's real commit, and nothing else.

use crate::drivers::{Ending, Server};
use crate::drivers::{MISCHIEF, SERVERS};
use crate::generated::Profile;
use crate::handlers::Write;
use crate::world::{World, idle};

/// What the relay does to any SQL server's connection.
const CUTS: [(&str, Ending); 3] = [
    ("cut now", Ending::Fails),
    ("cut ahead of the commit", Ending::Unknown { has_landed: false }),
    ("cut after the commit", Ending::Unknown { has_landed: true }),
];

fn mischief_on(server: Server) -> Vec<(&'static str, Ending)> {
    let own =
        MISCHIEF.iter().filter(|(on, ..)| *on == server).map(|&(_, name, ending)| (name, ending));
    own.chain(CUTS.into_iter().filter(|_| matches!(server, Server::Postgres | Server::MySql)))
        .collect()
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn another_connection_sees_the_row_in_after_commit_and_not_in_after() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let app = world.start(Profile::Default, 5).await;
        app.invoke(Write(1, "look".into())).await.unwrap();
        idle(&app).await;
        assert_eq!(world.journal(), ["after sees 0", "hook sees true", "finally Succeeded"]);
        assert_eq!(world.rows().await, [(1, 0), (1, 1)]);
    }
}

/// One test, since MongoDB has one fail point for the whole server.
#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn every_mischief_has_its_ending() {
    for &server in SERVERS {
        for (mischief, ending) in mischief_on(server) {
            let world = World::through(server, true).await;
            let app = world.start(Profile::Default, 3).await;
            let error = app.invoke(Write(1, mischief.replace(' ', "_"))).await.err();
            idle(&app).await;
            let (journal, rows) = match ending {
                Ending::Lands => {
                    (&["hook sees true", "finally Succeeded"][..], &[(1, 0), (1, 1)][..])
                }
                Ending::Fails => (&["finally Failed"][..], &[][..]),
                Ending::Unknown { has_landed: false } => (&["finally CommitUnknown"][..], &[][..]),
                // The message was in the outbox, so it shares the write's fate.
                Ending::Unknown { has_landed: true } => {
                    (&["finally CommitUnknown"][..], &[(1, 0), (1, 1)][..])
                }
            };
            let case = format!("{server:?}, {mischief}: {error:?}");
            assert_eq!(world.journal(), journal, "{case}");
            assert_eq!(world.rows().await, rows, "{case}");
            assert_eq!(
                error.is_some_and(|it| it.may_have_committed()),
                matches!(ending, Ending::Unknown { .. }),
                "{case}"
            );

            // From a queue it is retried, and its effects happen once however the first try ended.
            app.publish(Write(2, mischief.replace(' ', "_"))).await.unwrap();
            idle(&app).await;
            // No connection went back to the pool broken, or with a transaction open.
            for id in 3..9 {
                app.invoke(Write(id, String::new()))
                    .await
                    .unwrap_or_else(|error| panic!("{case}, then {error:?}"));
            }
            idle(&app).await;
            let mut later = world.rows().await.split_off(rows.len());
            later.sort_unstable();
            assert_eq!(
                later,
                (2..9).flat_map(|id| [(id, 0), (id, 1)]).collect::<Vec<_>>(),
                "{case}"
            );
            assert!(app.dead_letters().list().await.unwrap().is_empty(), "{case}");
            app.shutdown().await.unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn two_connections_serve_a_hundred_concurrent_messages() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let app = world.start(Profile::Default, 2).await;
        let mut calls = tokio::task::JoinSet::new();
        for id in 0..100 {
            let app = app.clone();
            let write = Write(id, String::new());
            calls.spawn(async move {
                if id % 2 == 0 { app.invoke(write).await } else { app.publish(write).await }
            });
        }
        calls.join_all().await.into_iter().for_each(Result::unwrap);
        idle(&app).await;
        assert_eq!(
            (world.rows().await.len(), world.count("hook sees true"), world.count("finally")),
            (200, 100, 100)
        );
    }
}
