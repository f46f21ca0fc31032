//! Our protobuf against the types that the A2A project generates from its proto file.

#[path = "../../a2a-core/tests/core/samples.rs"]
mod samples;

use a2a_pb::protojson as official;
use a2akit_core::json::Bounds;
use a2akit_core::{Operation, grpc};
use serde_json::{Value, json};

/// Checks that our frame and our JSON mean the same to the official type, and gives its bytes.
type Check = fn(&[u8], Value) -> Vec<u8>;

macro_rules! check {
    ($official:ty) => {
        (|frame, json| {
            let from_json: $official = serde_json::from_value(json).unwrap();
            let decoded: $official = prost::Message::decode(&frame[grpc::PREFIX_BYTES..]).unwrap();
            // As JSON, since the official type has two forms of null.
            assert_eq!(json!(decoded), json!(from_json));
            prost::Message::encode_to_vec(&from_json)
        }) as Check
    };
}

fn checks(operation: Operation) -> (Check, Check) {
    use Operation::*;
    use official::*;
    let (task, config) = (check!(Task), check!(TaskPushNotificationConfig));
    match operation {
        SendMessage => (check!(SendMessageRequest), check!(SendMessageResponse)),
        SendStreamingMessage => (check!(SendMessageRequest), check!(StreamResponse)),
        SubscribeToTask => (check!(SubscribeToTaskRequest), check!(StreamResponse)),
        GetTask => (check!(GetTaskRequest), task),
        CancelTask => (check!(CancelTaskRequest), task),
        ListTasks => (check!(ListTasksRequest), check!(ListTasksResponse)),
        CreateTaskPushNotificationConfig => (config, config),
        GetTaskPushNotificationConfig => (check!(GetTaskPushNotificationConfigRequest), config),
        ListTaskPushNotificationConfigs => (
            check!(ListTaskPushNotificationConfigsRequest),
            check!(ListTaskPushNotificationConfigsResponse),
        ),
        DeleteTaskPushNotificationConfig => {
            (check!(DeleteTaskPushNotificationConfigRequest), |frame, _| {
                assert_eq!(frame, [0; grpc::PREFIX_BYTES]);
                Vec::new()
            })
        }
        GetExtendedAgentCard => (check!(GetExtendedAgentCardRequest), check!(AgentCard)),
    }
}

#[test]
fn requests_and_results_agree() {
    for &operation in Operation::ALL {
        let (request, response) = samples::call(operation);
        let (check_request, check_response) = checks(operation);

        let mut frame = Vec::new();
        grpc::write_request(&mut frame, &request).unwrap();
        let theirs = check_request(&frame, json!(request)).into();
        assert_eq!(grpc::read_request(operation, theirs, Bounds::default()).unwrap(), request);

        frame.clear();
        grpc::write_response(&mut frame, &response).unwrap();
        let theirs = check_response(&frame, json!(response)).into();
        assert_eq!(grpc::read_response(operation, theirs, Bounds::default()).unwrap(), response);
    }
}

#[test]
fn events_agree() {
    for event in samples::events() {
        let mut frame = Vec::new();
        grpc::write_event(&mut frame, (&event).into()).unwrap();
        let theirs = check!(official::StreamResponse)(&frame, json!(event)).into();
        assert_eq!(grpc::read_event(theirs, Bounds::default()).unwrap(), event);
    }
}
