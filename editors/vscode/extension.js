const vscode = require("vscode");

exports.activate = (context) => {
  const factory = {
    createDebugAdapterDescriptor() {
      const path = vscode.workspace.getConfiguration("cudbg-rs").get("path");
      return new vscode.DebugAdapterExecutable(path, ["dap"]);
    },
  };
  context.subscriptions.push(vscode.debug.registerDebugAdapterDescriptorFactory("cudbg-rs", factory));
};
