use a2akit_core::{Message, Part, TaskState};
use a2akit_server::{StepErrorKind, crash_at_every_step};
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Large,
}

#[derive(Deserialize)]
struct Address {
    city: String,
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_does_not_fit_is_asked_for_again_through_any_crash() {
    let crashes = crash_at_every_step(|crash| async move {
        let agent = agent(crash.wrap(workflow!(
            [] | flow | {
                let count: u8 = flow.ask("count", "How many?").await?;
                let size: Size = flow.ask("size", "Which size?").await?;
                let gift: bool = flow.ask("gift", "A gift?").await?;
                let note: String = flow.ask("note", "A note?").await?;
                let address: Address = flow.ask("address", "Where to?").await?;
                let files = flow.ask_parts("logo", "Your logo?").await?;
                let logo = files[0].as_raw().map(|bytes| bytes.len());
                Ok(format!(
                    "{} {count} {size:?} {gift} {note} {} {logo:?}",
                    flow.text(),
                    address.city
                ))
            }
        )));
        let mut chat = agent.conversation();
        let misfit =
            |problem, question| format!("That answer does not fit: {problem}.\n{question}");
        for (message, reply) in [
            (Message::user("shirts"), "How many?".to_owned()),
            ("many".into(), misfit(r#"invalid type: string "many", expected u8"#, "How many?")),
            ("300".into(), misfit("invalid value: integer `300`, expected u8", "How many?")),
            (" 3\r\n".into(), "Which size?".into()),
            ("LARGE".into(), "A gift?".into()),
            ("Yes.".into(), "A note?".into()),
            ("42".into(), "Where to?".into()),
            (r#"{"town": "Oslo"}"#.into(), misfit("missing field `city`", "Where to?")),
            (json!({"city": "Oslo"}).into(), "Your logo?".into()),
            (Part::raw(vec![0, 255]).into(), "shirts 3 Large true 42 Oslo Some(2)".into()),
        ] {
            assert_eq!(chat.ask(message).await?.text(), reply);
        }
        Ok(())
    });
    crashes.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn parallel_questions_come_one_at_a_time_after_the_running_steps() {
    let effects = Effects::default();
    let agent = agent(workflow!(
        [effects] | flow | {
            let slow = flow.step("slow", |_| async {
                sleep(60 * SECOND).await;
                effects.add("slow").await
            });
            let timer = async {
                flow.sleep("timer", DAY).await?;
                flow.progress("A day has passed").await?;
                flow.step("remind", |_| effects.add("remind")).await
            };
            let (first, second, (), ()) = futures::try_join!(
                flow.ask::<String>("first", "First?"),
                flow.ask::<String>("second", "Second?"),
                slow,
                timer,
            )?;
            Ok(format!("{first} {second}"))
        }
    ));
    let task = send(&agent, "go").await;
    assert_eq!((&*task.text(), effects.count("slow")), ("First?", 1));
    sleep(2 * DAY).await;
    assert_eq!(effects.count("remind"), 1);
    assert_eq!(agent.get_task(&task.id).await.unwrap().status, task.status);
    assert_eq!(send(&agent, Message::user("a").task_id(&task.id)).await.text(), "Second?");
    let task = send(&agent, Message::user("b").task_id(&task.id)).await;
    assert_eq!(task.text(), "a b");
    assert_eq!(said(&task), ["First?", "A day has passed", "Second?"]);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_has_won_stays_the_winner() {
    let crashes = crash_at_every_step(|crash| async move {
        let agent = agent(crash.wrap(workflow!(
            [] | flow | {
                let early: String = flow.ask("early", "Early?").within(60 * SECOND).await?;
                let late =
                    flow.ask::<String>("late", "Late?").within(60 * SECOND).await.unwrap_err();
                flow.sleep("pause", 60 * SECOND).await?;
                let last: String = flow.ask("last", "Last?").await?;
                Ok(format!("{early} {:?} {last}", StepErrorKind::of(&late)))
            }
        )));
        let id = send(&agent, "go").await.id;
        assert_eq!(send(&agent, Message::user("a").task_id(&id)).await.text(), "Late?");
        reaches(&agent, &id, TaskState::Working).await;
        assert_eq!(reaches(&agent, &id, TaskState::InputRequired).await.text(), "Last?");
        let task = send(&agent, Message::user("c").task_id(&id)).await;
        assert_eq!(task.text(), "a Some(DeadlinePassed) c");
        Ok(())
    });
    crashes.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_queued_answer_fits_only_its_own_question_and_wins_if_it_came_in_time() {
    let agent = agent(workflow!(
        [] | flow | {
            let busy = async {
                flow.sleep("pause", 10 * SECOND).await?;
                flow.step("slow", |_| async {
                    sleep(600 * SECOND).await;
                    Ok(())
                })
                .await
            };
            let first = flow.ask::<bool>("first", "First?").within(60 * SECOND);
            let (first, ()) = futures::try_join!(first, busy)?;
            let second: bool = flow.ask("second", "Second?").await?;
            Ok(format!("{first} {second}"))
        }
    ));
    let id = send(&agent, "go").await.id;
    sleep(20 * SECOND).await;
    // Both are accepted while the slow step runs, which it does until after the deadline.
    let answer = || send(&agent, Message::user("yes").task_id(&id));
    let (_, task) = tokio::join!(answer(), answer());
    assert_eq!(task.text(), "Second?");
    assert_eq!(send(&agent, Message::user("no").task_id(&id)).await.text(), "true false");
}
