-- Sets up nvim-dap for CUDA programs.

local dap = require("dap")

local function ask_for(what)
  return function()
    return vim.fn.input(what .. ": ", vim.fn.getcwd() .. "/", "file")
  end
end

dap.adapters["cudbg-rs"] = { type = "executable", command = "cudbg-rs", args = { "dap" } }

dap.configurations.cuda = vim.list_extend(dap.configurations.cuda or {}, {
  {
    name = "Launch a program",
    type = "cudbg-rs",
    request = "launch",
    program = ask_for("Program"),
    cwd = "${workspaceFolder}",
  },
  {
    name = "Attach to a process",
    type = "cudbg-rs",
    request = "attach",
    processId = require("dap.utils").pick_process,
  },
  {
    name = "Open a GPU core file",
    type = "cudbg-rs",
    request = "attach",
    coreFile = ask_for("Core file"),
  },
})
