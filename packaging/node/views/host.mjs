// Runs in the browser, as the host of an MCP App: the official bridge, around a sandboxed frame.
import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

/** What a host allows where a resource asks for nothing more. */
const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
/** The test gives it `callTool`, and reads `heard`. */
const shared = /** @type {any} */ (window);

/** @param {{ html: string, input: Record<string, unknown>, result: any, canSave: boolean }} call */
shared.host = async ({ html, input, result, canSave }) => {
  const frame = document.createElement("iframe");
  frame.sandbox.add("allow-scripts");
  frame.style.cssText = "width: 100%; border: 0";
  document.body.append(frame);
  const view = /** @type {Window} */ (frame.contentWindow);
  const capabilities = canSave ? { serverTools: {}, downloadFile: {} } : { serverTools: {} };
  const bridge = new AppBridge(null, { name: "test", version: "1" }, capabilities, {
    hostContext: { theme: "dark", displayMode: "inline", availableDisplayModes: ["inline", "fullscreen"] },
  });
  shared.bridge = bridge;
  shared.heard = {};
  bridge.oncalltool = (params) => shared.callTool(params);
  bridge.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
  bridge.onrequestdisplaymode = async ({ mode }) => ({ mode });
  bridge.ondownloadfile = async ({ contents }) => ((shared.heard.saved = contents), {});
  bridge.oninitialized = async () => {
    await bridge.sendToolInput({ arguments: input });
    await bridge.sendToolResult(result);
  };
  await bridge.connect(new PostMessageTransport(view, view));
  frame.srcdoc = html.replace("<head>", `<head><meta http-equiv="Content-Security-Policy" content="${POLICY}">`);
};
