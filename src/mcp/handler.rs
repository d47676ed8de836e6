//! MCP requests into calls on the service.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use axum::http::request::Parts;
use futures_util::StreamExt;
use rmcp::model::*;
use rmcp::service::{NotificationContext, Peer, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{app, confirmation, progress, prompts, resources};
use crate::call::completion;
use crate::call::{self, Answer, Client, Needs, Progress, Service, overview};
use crate::config::Settings;
use crate::error::{Code, Error, Result};
use crate::identity::Caller;
use crate::sync::locked;
use crate::tools::show;

const MAX_COMPLETIONS: usize = 100;

type Context = RequestContext<RoleServer>;

/// Serves one session.
#[derive(Clone)]
pub struct Handler {
    service: Arc<Service>,
    /// Whose session it is, where a request does not say.
    caller: Caller,
    /// Ends the requests that would otherwise stay open for ever.
    ending: CancellationToken,
    announcer: Arc<Mutex<Option<AbortOnDropHandle<()>>>>,
}

impl Handler {
    pub fn new(service: Arc<Service>, caller: Caller, ending: CancellationToken) -> Self {
        Self {
            service,
            caller,
            ending,
            announcer: Arc::default(),
        }
    }

    /// Tells a client from before 2026-07-28 of each reload, for as long as the session lasts.
    pub fn announce_reloads_to(&self, peer: Peer<RoleServer>) {
        let announcing = self.service.runtime.router.reloads().for_each(move |()| {
            let peer = peer.clone();
            async move { _ = peer.notify_tool_list_changed().await }
        });
        *locked(&self.announcer) = Some(AbortOnDropHandle::new(tokio::spawn(announcing)));
    }

    fn caller(&self, context: &Context) -> Caller {
        let request = context.extensions.get::<Parts>();
        let of_request = request.and_then(|request| request.extensions.get::<Caller>());
        of_request.unwrap_or(&self.caller).clone()
    }

    fn settings(&self, context: &Context) -> Arc<Settings> {
        self.service.seen_by(&self.caller(context)).settings.clone()
    }

    fn instructions(&self, context: &Context) -> String {
        overview::instructions(&self.service, &self.caller(context))
    }

    async fn call(
        &self,
        request: CallToolRequestParams,
        context: &Context,
        progress: Progress,
    ) -> Result<CallToolResponse> {
        let mut client = Client {
            progress,
            confirmation: confirmation::so_far(&request, context, &self.service.settings()),
            ..Client::of(self.caller(context))
        };
        let arguments = request.arguments.unwrap_or_default();
        // Only a client that is asked in mid-call needs the arguments twice.
        let kept = confirmation::asks_in_call(context).then(|| arguments.clone());
        let mut answer = self
            .service
            .call(&request.name, arguments, client.clone())
            .await?;
        while let Some(arguments) = &kept
            && let Answer::Question(question) = answer
        {
            client.confirmation = confirmation::ask(question, context).await;
            let again = self
                .service
                .call(&request.name, arguments.clone(), client.clone());
            answer = Box::pin(again).await?;
        }
        Ok(match answer {
            Answer::Page(page) => CallToolResult::success(vec![ContentBlock::text(page)]).into(),
            Answer::Question(question) => {
                CallToolResponse::InputRequired(confirmation::input_required(question))
            }
        })
    }
}

// rmcp gives every request a future as large as the largest of these, and copies it several times. So
// whatever is large in them is boxed.
impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_completions()
            .enable_extensions_with(app::extensions())
            .enable_prompts()
            .enable_resources()
            .enable_tools()
            .enable_tool_list_changed()
            .build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new(
            env!("CARGO_PKG_NAME"),
            env!("CARGO_PKG_VERSION"),
        ))
    }

    async fn discover(&self, context: Context) -> Result<DiscoverResult, ErrorData> {
        let versions = self.supported_protocol_versions().into_owned();
        let info = self
            .get_info()
            .with_instructions(self.instructions(&context));
        Ok(DiscoverResult::from_server_info(versions, info))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        self.announce_reloads_to(context.peer);
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut reloads = pin!(self.service.runtime.router.reloads());
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                () = self.ending.cancelled() => return Ok(()),
                Some(()) = reloads.next() => { let _ = context.sink().notify_tool_list_changed().await; }
            }
        }
    }

    async fn initialize(
        &self,
        mut request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let mut result = self.negotiate_initialize(&request)?;
        result.instructions = Some(self.instructions(&context));
        request.protocol_version = result.protocol_version.clone();
        context.peer.set_peer_info(request);
        Ok(result)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let settings = self.settings(&context);
        let listed = self.service.listed(&settings);
        let tools = listed.iter().map(|tool| describe(tool, &settings));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let calling = progress::during(&context, |progress| {
            Box::pin(self.call(request, &context, progress))
        });
        let outcome = until_cancelled(&context, calling).await;
        Ok(outcome.unwrap_or_else(|error| failed(&error).into()))
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(resources::listed(
            &self.settings(&context),
        )))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(
            resources::templates(&self.settings(&context)),
        ))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let reading = resources::read(&self.service, self.caller(&context), &request.uri);
        match until_cancelled(&context, Box::pin(reading)).await {
            Ok(contents) => Ok(ReadResourceResult::new(vec![contents]).into()),
            Err(error) => Err(protocol_error(&error, &request.uri)),
        }
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        let are_usable = self.settings(&context).tools.has(prompts::NEEDED_TOOL);
        let listed = if are_usable {
            prompts::listed()
        } else {
            Vec::new()
        };
        Ok(ListPromptsResult::with_all_items(listed))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        if !self.settings(&context).tools.has(prompts::NEEDED_TOOL) {
            return Err(ErrorData::invalid_params(
                "This server offers no prompts.",
                None,
            ));
        }
        let filled = prompts::fill(&request.name, &request.arguments.unwrap_or_default());
        filled
            .map(Into::into)
            .map_err(|error| ErrorData::invalid_params(format!("{error} {}", error.hint), None))
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: Context,
    ) -> Result<CompleteResult, ErrorData> {
        let chosen = |name: &str| {
            let value = request.context.as_ref()?.arguments.as_ref()?.get(name)?;
            (!value.is_empty()).then(|| value.clone())
        };
        let schema = chosen("schema");
        let caller = self.caller(&context);
        let argument = &request.argument;
        let candidates = completion::candidates(
            &self.service,
            &caller,
            &argument.name,
            chosen("database"),
            schema.as_deref(),
        );
        let candidates = until_cancelled(&context, Box::pin(candidates))
            .await
            .unwrap_or_default();

        let mut values = best_first(candidates, &argument.value.to_lowercase());
        let total = values.len();
        values.truncate(MAX_COMPLETIONS);
        let completion =
            CompletionInfo::with_pagination(values, Some(total as u32), total > MAX_COMPLETIONS);
        completion
            .map(CompleteResult::new)
            .map_err(|cause| ErrorData::internal_error(cause, None))
    }
}

fn describe(tool: &call::Tool, settings: &Settings) -> Tool {
    let described = Tool::new(
        tool.name.clone(),
        tool.description.clone(),
        tool.input_schema(settings.job_timeout.is_some()),
    );
    // VS Code has been reported not to draw the view of a tool that has annotations.
    if tool.name == show::NAME {
        return described.with_meta(app::of_tool());
    }
    let connects = tool.needs == Needs::UnlockedConnections;
    let may_overwrite = tool.needs == Needs::FilesFolder;
    // Even a procedure that is rolled back can send mail or use up a sequence.
    let only_reads = tool.needs == Needs::Nothing;
    let mut annotations = ToolAnnotations::new()
        .read_only(only_reads)
        .open_world(connects);
    if !only_reads {
        annotations = annotations
            .destructive(may_overwrite || tool.can_write(settings))
            .idempotent(connects);
    }
    described.with_annotations(annotations)
}

/// The values that hold `typed`, with those that start with it first.
fn best_first(mut values: Vec<String>, typed: &str) -> Vec<String> {
    values.retain(|value| value.to_lowercase().contains(typed));
    values.sort_by_cached_key(|value| {
        let value = value.to_lowercase();
        (!value.starts_with(typed), value)
    });
    values.dedup();
    values
}

/// rmcp only signals a cancellation; dropping the work is what stops it on the server.
async fn until_cancelled<T>(context: &Context, work: impl Future<Output = Result<T>>) -> Result<T> {
    context
        .ct
        .run_until_cancelled(work)
        .await
        .unwrap_or_else(|| Err(Error::internal("The call was interrupted.")))
}

fn failed(error: &Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(error.to_json())])
}

fn protocol_error(error: &Error, uri: &str) -> ErrorData {
    let code = match error.code {
        Code::NotFound => ErrorCode::RESOURCE_NOT_FOUND,
        Code::InvalidArgument | Code::QueryRefused => ErrorCode::INVALID_PARAMS,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    let mut data = serde_json::json!(error);
    data["uri"] = uri.into();
    ErrorData::new(code, format!("{error} {}", error.hint), Some(data))
}
