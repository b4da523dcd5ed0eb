//! A store knows its app, and the names of what it holds.

use super::wallet::Spend;
use super::{first, renamed, retiring, stranger};
use crate::drivers::SERVERS;
use crate::world::World;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_rename_is_refused_until_the_old_name_is_retired_and_a_rollback_starts() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let app = first::start(&world).await.unwrap();
        app.invoke(Spend { key: "a".into(), number: 1 }).await.unwrap();
        app.shutdown().await.unwrap();

        for _ in 0..2 {
            let error = renamed::start(&world).await.unwrap_err().to_string();
            let parts = ["`wallet`", "`purse`", r#"name = "wallet""#, r#"retired = ["wallet"]"#];
            assert!(parts.iter().all(|part| error.contains(part)), "{error}");
        }
        retiring::start(&world).await.unwrap().shutdown().await.unwrap();
        first::start(&world).await.unwrap().shutdown().await.unwrap();
        assert_eq!(crate::drivers::count(&world.pool, "wolverine_events").await.unwrap(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn a_rename_with_nothing_stored_starts_once_the_old_version_has_stopped() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let old = first::start(&world).await.unwrap();
        assert!(renamed::start(&world).await.unwrap_err().to_string().contains("`wallet`"));
        old.shutdown().await.unwrap();
        assert!(renamed::start(&world).await.is_ok());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn of_two_apps_that_start_at_once_one_is_refused() {
    for &server in SERVERS {
        let world = World::new(server).await;
        let error = match tokio::join!(first::start(&world), stranger::start(&world)) {
            (Ok(_), Err(error)) | (Err(error), Ok(_)) => error.to_string(),
            both => panic!("{server:?}: {both:?}"),
        };
        let parts = ["`bank`", "`shop`", "a schema of its own", "name = "];
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    }
}
