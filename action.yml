name: MCP Workbench
description: Run MCP Workbench collections, with annotations, a job summary and JUnit, JSON and HTML reports.
branding: {icon: check-circle, color: purple}

inputs:
  paths:
    description: Collections or folders, one on each line.
    default: .
  server:
    description: A TARGET that replaces the default server.
    default: ""
  environment:
    description: One of the collections' environments.
    default: ""
  variables:
    description: NAME=VALUE or NAME:=JSON, one on each line.
    default: ""
  args:
    description: More arguments for 'workbench run', one on each line, such as --min-coverage=80.
    default: ""
  report-dir:
    description: Where junit.xml, report.html and the JSON report go.
    default: workbench-reports
  working-directory:
    description: The folder to run in.
    default: .
  python:
    description: Python 3.11 or later, to install the workbench with. Servers are not affected.
    default: python3

outputs:
  workbench:
    description: The path of the installed command, for later steps.
    value: ${{ steps.install.outputs.workbench }}

# Inputs reach the scripts only through the environment, so no input can become shell code.
runs:
  using: composite
  steps:
    - id: install
      name: Install MCP Workbench
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        venv="$RUNNER_TEMP/mcp-workbench"
        "$PYTHON" -m venv "$venv"
        bin="$venv/bin"
        [ -d "$bin" ] || bin="$venv/Scripts"
        "$bin/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "workbench=$bin/workbench" >> "$GITHUB_OUTPUT"
    - name: Run the collections
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        WORKBENCH: ${{ steps.install.outputs.workbench }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_ENVIRONMENT: ${{ inputs.environment }}
        INPUT_VARIABLES: ${{ inputs.variables }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_REPORT_DIR: ${{ inputs.report-dir }}
      run: |
        words=(run --headless --no-report)
        add() {
          while IFS= read -r line; do
            if [ -n "$line" ]; then words+=("$1$line"); fi
          done <<< "$2"
        }
        while IFS= read -r path; do
          case "$path" in "") ;; -*) words+=("./$path") ;; *) words+=("$path") ;; esac
        done <<< "$INPUT_PATHS"
        add --server= "$INPUT_SERVER"
        add --environment= "$INPUT_ENVIRONMENT"
        add --var= "$INPUT_VARIABLES"
        add --report-dir= "$INPUT_REPORT_DIR"
        add "" "$INPUT_ARGS"
        exec "$WORKBENCH" "${words[@]}"
