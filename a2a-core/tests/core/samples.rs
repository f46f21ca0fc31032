//! Requests, results and events in which every field is set, each to a value of its own.

use a2akit_core::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn message() -> Value {
    let data = json!({"n": -3, "x": 0.5, "list": [null, true, "", [], {}], "": {"図": 0}});
    json!({
        "messageId": "m", "contextId": "c", "taskId": "t", "role": "ROLE_AGENT",
        "metadata": {"of": "message"}, "extensions": ["urn:a", ""], "referenceTaskIds": ["r"],
        "parts": [
            {"text": ""}, {"url": "u"}, {"data": data}, {"data": false},
            {"raw": "AP8=", "filename": "f", "mediaType": "a/b", "metadata": {"of": "part"}},
        ],
    })
}

fn artifact() -> Value {
    json!({
        "artifactId": "a", "name": "n", "description": "d", "parts": [{"text": "図"}],
        "metadata": {"of": "artifact"}, "extensions": ["urn:b"],
    })
}

fn status() -> Value {
    json!({"state": "TASK_STATE_REJECTED", "message": message(), "timestamp": "1969-07-20T20:17:40.125Z"})
}

fn task() -> Value {
    json!({
        "id": "t", "contextId": "c", "status": status(), "artifacts": [artifact()],
        "history": [message()], "metadata": {"of": "task"},
    })
}

fn config() -> Value {
    json!({
        "tenant": "x", "id": "i", "taskId": "t", "url": "u", "token": "k",
        "authentication": {"scheme": "Bearer", "credentials": "s"},
    })
}

fn card() -> Value {
    let oauth = |flow: &str, mut fields: Value| {
        fields["refreshUrl"] = "r".into();
        fields["scopes"] = json!({"read": "Reads", "write": ""});
        let scheme = json!({"description": "d", "oauth2MetadataUrl": "m", "flows": {flow: fields}});
        json!({"oauth2SecurityScheme": scheme})
    };
    let needs = json!([{"schemes": {"code": {"list": ["read"]}, "key": {"list": []}}}]);
    json!({
        "name": "n", "description": "d", "version": "v", "documentationUrl": "doc", "iconUrl": "i",
        "supportedInterfaces": [{"url": "h:1", "protocolBinding": "GRPC", "tenant": "x", "protocolVersion": "1.0"}],
        "provider": {"url": "u", "organization": "o"},
        "capabilities": {
            "streaming": true, "pushNotifications": false,
            "extensions": [{"uri": "u", "description": "d", "required": true, "params": {"p": 1}}],
            "extendedAgentCard": true,
        },
        "securitySchemes": {
            "key": {"apiKeySecurityScheme": {"description": "d", "location": "header", "name": "n"}},
            "http": {"httpAuthSecurityScheme": {"description": "d", "scheme": "s", "bearerFormat": "f"}},
            "oidc": {"openIdConnectSecurityScheme": {"description": "d", "openIdConnectUrl": "u"}},
            "mtls": {"mtlsSecurityScheme": {"description": "d"}},
            "code": oauth("authorizationCode", json!({"authorizationUrl": "a", "tokenUrl": "t", "pkceRequired": true})),
            "client": oauth("clientCredentials", json!({"tokenUrl": "t"})),
            "device": oauth("deviceCode", json!({"deviceAuthorizationUrl": "a", "tokenUrl": "t"})),
            "implicit": oauth("implicit", json!({"authorizationUrl": "a"})),
            "password": oauth("password", json!({"tokenUrl": "t"})),
        },
        "securityRequirements": needs, "defaultInputModes": ["a/in"], "defaultOutputModes": ["a/out"],
        "skills": [{
            "id": "i", "name": "n", "description": "d", "tags": ["t"], "examples": ["e"],
            "inputModes": ["b/in"], "outputModes": ["b/out"], "securityRequirements": needs,
        }],
        "signatures": [{"protected": "p", "signature": "s", "header": {"kid": "k"}}],
    })
}

/// A request for the operation, and a result of it.
pub fn call(operation: Operation) -> (Request, Response) {
    use Operation::*;
    let send = json!({
        "message": message(), "metadata": {"of": "send"},
        "configuration": {
            "acceptedOutputModes": ["a/b"], "taskPushNotificationConfig": config(),
            "historyLength": 0, "returnImmediately": true,
        },
    });
    let one_config = json!({"taskId": "t", "id": "i"});
    let (mut params, response) = match operation {
        SendMessage => (send, Response::SentTask(read(task()))),
        SendStreamingMessage => (send, Response::SentMessage(read(message()))),
        SubscribeToTask => (json!({"id": "t"}), Response::SentTask(read(task()))),
        GetTask => (json!({"id": "t", "historyLength": -1}), Response::Task(read(task()))),
        CancelTask => (json!({"id": "t", "metadata": {"why": 1}}), Response::Task(read(task()))),
        ListTasks => (
            json!({
                "contextId": "c", "status": "TASK_STATE_AUTH_REQUIRED", "pageSize": 7, "pageToken": "p",
                "historyLength": 2, "statusTimestampAfter": "2026-04-01T00:00:00.123Z", "includeArtifacts": true,
            }),
            Response::Tasks(read(
                json!({"tasks": [task(), task()], "nextPageToken": "p", "pageSize": 2, "totalSize": 9}),
            )),
        ),
        CreateTaskPushNotificationConfig => (config(), Response::Config(read(config()))),
        GetTaskPushNotificationConfig => (one_config, Response::Config(read(config()))),
        DeleteTaskPushNotificationConfig => (one_config, Response::Empty),
        ListTaskPushNotificationConfigs => (
            json!({"taskId": "t", "pageSize": 3, "pageToken": "p"}),
            Response::Configs(read(json!({"configs": [config()], "nextPageToken": "p"}))),
        ),
        GetExtendedAgentCard => {
            (json!({}), Response::Card(Box::new(read::<AgentCard>(card()).into())))
        }
    };
    params["tenant"] = "x".into();
    (operation.read_params(&params.to_string()).unwrap(), response)
}

/// One event of each kind.
pub fn events() -> [Event; 4] {
    let metadata = json!({"of": "event"});
    [
        json!({"task": task()}),
        json!({"message": message()}),
        json!({"statusUpdate": {"taskId": "t", "contextId": "c", "status": status(), "metadata": metadata}}),
        json!({"artifactUpdate": {
            "taskId": "t", "contextId": "c", "artifact": artifact(), "lastChunk": true, "metadata": metadata,
        }}),
    ]
    .map(read)
}
