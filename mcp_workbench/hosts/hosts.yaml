# What each host does to a server's tools and results. docs/hosts.md describes the format.
# A date is the source's own, or the month in which an undated copy was read. No rule was tried against a live host.
format: 1

x-sources:
  - &claude-code-docs {evidence: quoted, date: 2026-12, source: "code.claude.com/docs/en/mcp, in a copy"}
  - &copilot {evidence: source, date: 2026-12, source: "microsoft/vscode-copilot-chat at 1700547, toolSchemaNormalizer.ts"}
  - &vscode {evidence: source, date: 2026-12, source: "microsoft/vscode at 0052d68, mcpServer.ts"}
  - &codex-names {evidence: source, date: 2026-12, source: "openai/codex at 00a35b1, codex-mcp/src/tools.rs"}
  - &genai {evidence: source, date: 2026-08, source: "googleapis/python-genai, types.py"}
  - &gemini-cli {evidence: source, date: 2026-08, source: "google-gemini/gemini-cli, tools/mcp-tool.ts"}
  - &openai-python {evidence: source, date: 2026-08, source: "openai/openai-python, function_definition.py"}
  - &botocore {evidence: source, date: 2026-12, source: "botocore 1.45.8, bedrock-runtime's ToolSpecification"}
  - &strict-guide
    effect: refused
    sees: every request fails with HTTP 400
    evidence: quoted
    date: 2026-02
    source: OpenAI's guide to structured outputs, as jsonschemaprofiles.unitvectorylabs.com quotes it

x-conflicts:
  - &names >-
    Gemini takes '.' and ':' in a name, which OpenAI, Anthropic and Bedrock refuse; they take a digit first, and '-' in a
    parameter's name, which Gemini refuses. All take a letter followed by letters, digits and '_'.
  - &tuples >-
    Claude Code and Anthropic want a tuple as 'prefixItems', while VS Code, OpenAI and Gemini want 'items' on every array.
    Most accept 'prefixItems' together with one schema under 'items'.
  - &optional >-
    openai-strict wants "optional" written as a union with null, and gemini-strict refuses "type": ["string", "null"].
    Both accept "anyOf": [{"type": "string"}, {"type": "null"}].
  - &closed >-
    openai-strict wants "additionalProperties": false on every object, which Gemini's 'parameters' was reported to refuse
    in 2025 (zed-industries/zed#45552). Google's SDK now has the field, so most accept it.
  - &numbers >-
    If the values are numbers, Gemini wants bounds instead, but Codex hides bounds from its model. All accept an integer with
    bounds whose description names the values.

hosts:
  claude-code:
    title: Claude Code
    rules:
      - {<<: *claude-code-docs, check: name-prefix, template: "mcp__{server}__{tool}", effect: harmless, sees: calls still reach the tool}
      - {<<: *claude-code-docs, check: name-length, max: 128, effect: dropped, sees: "/mcp lists the tool, but the model never gets it"}
      - <<: *claude-code-docs
        check: parameter-name
        max: 64
        also: _.-
        effect: dropped
        sees: the tool is left out, and the server's log says why
        conflict: *names
      - <<: *claude-code-docs
        check: meta-schema
        dialect: 2020-12
        unless_declared: true
        effect: dropped
        sees: the tool is left out, and the server's log says why
        conflict: *tuples
      - <<: *claude-code-docs
        check: root-keyword
        keywords: [allOf, anyOf, oneOf]
        then: merged
        effect: altered
        sees: the branches are merged, and only a sentence in the description says which parameters go together
      - check: root-type
        effect: refused
        sees: the whole list fails with 'expected "object"'
        evidence: quoted
        date: 2026-12
        source: code.claude.com/docs/en/mcp, by which it is built on the TypeScript SDK; see typescript-sdk
      - {<<: *claude-code-docs, check: description-length, max: 2048, effect: altered, sees: "the model gets only the start, though /mcp shows it all"}
      - {<<: *claude-code-docs, check: instructions-length, max: 2048, effect: altered, sees: the model gets only the start}
      - check: boolean-schema
        effect: refused
        sees: none of the server's tools reaches a session that runs in Claude Desktop
        evidence: report
        date: 2026-07
        source: anthropics/claude-code#82949
      - check: missing-type
        effect: altered
        sees: a number or an object reaches the server as a string
        evidence: reports
        date: 2026-08
        source: "anthropics/claude-code#82652, where it was reproduced, and #60963"
      - check: hidden-content
        effect: altered
        sees: the model gets only structuredContent
        evidence: reports
        date: 2026-09
        source: "anthropics/claude-code#79944, #55677 and #59480"
      - &too-large
        <<: *claude-code-docs
        check: result-size
        max: 50000
        of: characters
        only: successes
        raised_by: anthropic/maxResultSizeChars
        ceiling: 500000
        effect: altered
        sees: the model gets the path of a file instead
      - {<<: *too-large, max: 25000, of: tokens}
      - {<<: *too-large, max: 10000, of: tokens, sees: the user sees a warning}
      - {<<: *claude-code-docs, check: result-size, max: 11000, of: characters, only: errors, effect: altered, sees: the middle is cut out}
      - check: output-format
        effect: refused
        sees: the call fails
        evidence: quoted
        date: 2026-12
        source: code.claude.com/docs/en/mcp, by which it is built on the TypeScript SDK; see typescript-sdk

  claude-desktop:
    title: Claude Desktop
    rules:
      - check: name-length
        max: 64
        effect: risky
        sees: in 2025, every message failed with "String should have at most 64 characters"
        evidence: reports
        date: 2025-06
        source: mims-harvard/ToolUniverse#3, metatool-ai/mcp-server-metamcp#17
      - check: schema-size
        max: 16384
        of: bytes
        effect: dropped
        sees: a remote connector's tool is left out, without a word
        evidence: report
        date: 2026-07
        source: anthropics/claude-code#77296
      - check: output-dialect
        effect: harmless
        sees: calls failed with "unsupported dialect" in builds of August 2026; current TypeScript clients accept it
        evidence: reports
        date: 2026-08
        source: anthropics/claude-code#86142, as several servers' notes cite it
      - check: hidden-structure
        effect: altered
        sees: the model gets only the content
        evidence: reports
        date: 2026-07
        source: anthropics/claude-ai-mcp#563, seuros/action_mcp#181, bradwmorris/ra-h_os#7
      - check: result-size
        max: 150000
        of: characters
        effect: altered
        sees: it is cut or refused
        evidence: quoted
        date: 2026-08
        source: claude.com/docs/connectors/building, as epam/statgpt-backend#601 quotes it
      - {check: call-time, max: 240, effect: refused, sees: a remote connector's call fails, evidence: report, date: 2026-06, source: "anthropics/claude-code#64614"}

  anthropic:
    title: Anthropic API
    rules:
      - &anthropic-name
        check: name-characters
        effect: refused
        sees: every request fails with HTTP 400
        evidence: quoted
        date: 2026-10
        source: platform.claude.com/docs, "Define tools", in a copy
        conflict: *names
      - {check: name-length, max: 128, effect: refused, sees: every request fails with HTTP 400, evidence: quoted, date: 2026-10, source: 'platform.claude.com/docs, "Define tools", in a copy'}
      - <<: *claude-code-docs
        check: parameter-name
        max: 64
        also: _.-
        effect: refused
        sees: every request fails with "Property keys should match pattern"
        conflict: *names
      - <<: *claude-code-docs
        check: meta-schema
        dialect: 2020-12
        effect: refused
        sees: every request fails with "JSON schema is invalid"
        conflict: *tuples
      - <<: *claude-code-docs
        check: root-keyword
        keywords: [allOf, anyOf, oneOf]
        effect: refused
        sees: every request fails with "input_schema does not support oneOf, allOf, or anyOf at the top level"
      - check: root-type
        effect: refused
        sees: every request fails with HTTP 400
        evidence: source
        date: 2026-12
        source: anthropics/anthropic-sdk-python at 052d9dd, types/tool_param.py

  codex:
    title: Codex
    rules:
      - {<<: *codex-names, check: name-prefix, template: "mcp__{server}__{tool}", also: _, effect: harmless, sees: calls still reach the tool}
      - {<<: *codex-names, check: name-length, max: 64, cut: hash, effect: altered, sees: the end of the name gives way to a hash (its digits differ from ours)}
      - check: guessed-type
        effect: altered
        sees: the model is shown the guess
        evidence: source
        date: 2026-12
        source: openai/codex at 339e981, tools/src/json_schema.rs
      - check: kept-keywords
        keywords: [$ref, type, description, enum, items, minItems, properties, required, additionalProperties, anyOf, oneOf, allOf, $defs, definitions]
        effect: harmless
        sees: the model never sees defaults, bounds, patterns, formats or examples
        evidence: source
        date: 2026-12
        source: openai/codex at 339e981, tools/src/json_schema/types.rs
      - check: schema-compaction
        max: 5000
        effect: altered
        sees: the model calls the tool without knowing what was stripped
        evidence: source
        date: 2026-12
        source: openai/codex at 339e981, tools/src/json_schema/compaction.rs
      - check: hidden-content
        media: true
        effect: altered
        sees: the model gets only structuredContent
        evidence: source
        date: 2026-12
        source: openai/codex, as_function_call_output_payload
      - check: result-size
        max: 10000
        of: tokens
        effect: altered
        sees: a part gives way to "tokens truncated"
        evidence: reports
        date: 2026-03
        source: openai/codex#14466; the figure is a model's truncation_policy in copies of its code

  openai:
    title: OpenAI API
    rules:
      - {<<: *openai-python, check: name-characters, effect: refused, sees: every request fails with HTTP 400, conflict: *names}
      - {<<: *openai-python, check: name-length, max: 64, effect: refused, sees: every request fails with HTTP 400}
      - check: tool-count
        max: 128
        effect: refused
        sees: every request fails with "Invalid 'tools'" and "array too long"
        evidence: source
        date: 2026-08
        source: openai/openai-python, for assistants and functions; many clients' code quotes the error for tools
      - check: root-type
        effect: refused
        sees: every request fails with "Invalid schema for function"
        evidence: reports
        date: 2025-07
        source: vercel/ai#7005, from two users
      - check: root-properties
        effect: refused
        sees: every request fails with "object schema missing properties", unless the client adds them
        evidence: reports
        date: 2026-03
        source: openai/openai-agents-python#454, github/github-mcp-server#1548, wakehacker/wake-ai#16
      - check: array-items
        effect: refused
        sees: every request fails with "array schema missing items"
        evidence: reports
        date: 2026-04
        source: spacelift-io/spacectl#402, from two users
        conflict: *tuples
      - check: pattern-lookaround
        effect: refused
        sees: every request fails with "regex lookaround is not supported"
        evidence: reports
        date: 2026-09
        source: cline/cline#14019, anomalyco/opencode#32073, can1357/oh-my-pi#2784

  gemini:
    title: Gemini API
    rules:
      - {<<: *genai, check: name-characters, also: "_.:-", letter_first: true, effect: refused, sees: every request fails with INVALID_ARGUMENT, conflict: *names}
      - {<<: *genai, check: name-length, max: 128, effect: refused, sees: every request fails with INVALID_ARGUMENT}
      - {<<: *genai, check: tool-count, max: 512, effect: refused, sees: every request fails with INVALID_ARGUMENT}
      - <<: *genai
        check: parameter-name
        max: 64
        also: _
        letter_first: true
        effect: refused
        sees: Google's reference forbids it where a client sends 'parameters'
        conflict: *names
      - check: enum-values
        effect: refused
        sees: every request fails with INVALID_ARGUMENT where a client sends 'parameters'
        evidence: reports
        date: 2026-09
        source: sbroenne/mcp-server-excel#607, anomalyco/opencode#46676, router-for-me/CLIProxyAPI#1076
        conflict: *numbers
      - check: missing-type
        nested: true
        effect: refused
        sees: every request fails with "schema didn't specify the schema type field" where a client sends 'parameters'
        evidence: reports
        date: 2026-03
        source: google-gemini/gemini-cli#4400, zereight/gitlab-mcp#166, decolua/9router#380
      - check: array-items
        effect: refused
        sees: 'every request fails with "items: missing field" where a client sends ''parameters'''
        evidence: reports
        date: 2026-09
        source: the error as many clients' code and changelogs quote it
        conflict: *tuples
      - &gemini-keywords
        check: unknown-keyword
        keywords: [const, oneOf, allOf, exclusiveMinimum, exclusiveMaximum, propertyNames]
        effect: harmless
        sees: Google's SDK removes it; only a client that sends 'parameters' unconverted fails, as gemini-strict shows
        evidence: source
        date: 2026-08
        source: googleapis/python-genai, types.py and _mcp_utils.py; zed-industries/zed#45552
      - &gemini-type-list
        check: type-list
        effect: harmless
        sees: only a client that sends 'parameters' unconverted fails, as gemini-strict shows
        evidence: source
        date: 2026-08
        source: googleapis/python-genai, types.py; zed-industries/zed#44875

  gemini-cli:
    title: Gemini CLI
    rules:
      - {<<: *gemini-cli, check: name-prefix, template: "mcp_{server}_{tool}", also: "_.:-", effect: harmless, sees: calls still reach the tool}
      - {<<: *gemini-cli, check: name-length, max: 63, cut: middle, effect: altered, sees: "the middle of the name is lost, and the tool may need approval"}
      - {<<: *gemini-cli, check: name-collision, effect: risky, sees: the model cannot tell the two apart}
      - {<<: *genai, check: tool-count, max: 512, effect: refused, sees: every request fails with INVALID_ARGUMENT}
      - check: cyclic-reference
        effect: risky
        sees: a request may fail with "This error was probably caused by cyclic schema references"
        evidence: source
        date: 2026-08
        source: google-gemini/gemini-cli, core/geminiChat.ts
      - {<<: *gemini-cli, check: hidden-structure, effect: altered, sees: the model gets only the content}
      - check: result-size
        max: 40000
        of: characters
        effect: altered
        sees: the middle is cut out
        evidence: source
        date: 2026-08
        source: google-gemini/gemini-cli, config/config.ts and scheduler/tool-executor.ts

  vscode:
    title: VS Code Copilot
    rules:
      - {<<: *vscode, check: app-only, effect: harmless, sees: only the server's app can call the tool}
      - {<<: *vscode, check: name-prefix, template: "mcp_{server}_{tool}", max_server: 13, lower_server: true, effect: harmless, sees: calls still reach the tool}
      - {<<: *vscode, check: name-length, max: 64, cut: end, effect: altered, sees: the end of the name is lost}
      - {<<: *vscode, check: name-collision, effect: risky, sees: the model cannot tell the two apart}
      - {<<: *vscode, check: empty-description, becomes: <empty>, effect: harmless, sees: the model reads "<empty>"}
      - <<: *vscode
        check: meta-schema
        dialect: draft-07
        effect: dropped
        sees: a notice says that the server "has tools with invalid parameters which will be omitted"
      - check: tool-count
        max: 128
        effect: refused
        sees: a request fails with "Cannot have more than 128 tools per request"
        evidence: source
        date: 2026-09
        source: microsoft/vscode-copilot-chat, HARD_TOOL_LIMIT; microsoft/vscode#337428
      - {<<: *copilot, check: root-type, emptied: true, effect: altered, sees: the model sees no parameters}
      - {<<: *vscode, check: added-properties, effect: harmless, sees: it means the same}
      - <<: *copilot
        check: array-items
        plain: true
        effect: refused
        sees: every request fails with "tool parameters array type must have items"
        conflict: *tuples
      - <<: *copilot
        check: root-keyword
        keywords: [oneOf, anyOf, allOf, not, if, then, else]
        then: deleted
        effect: altered
        sees: it is deleted, with every parameter that only it declares

  cursor:
    title: Cursor
    rules:
      - check: name-length
        max: 59
        with_server: true
        effect: dropped
        sees: its settings say "Some tools have naming issues and may be filtered out", and the tool is gone
        evidence: reports
        date: 2026-02
        source: ComposioHQ/composio#2788, awslabs/mcp#1283, executeautomation/mcp-playwright#145
      - check: tool-count
        max: 80
        effect: risky
        sees: it warns of too many tools
        evidence: reports
        date: 2026-02
        source: Snowflake-Labs/mcp#77, DaxianLee/cocos-mcp-server#11

  bedrock:
    title: Amazon Bedrock
    rules:
      - {<<: *botocore, check: name-characters, effect: refused, sees: every request fails validation, conflict: *names}
      - {<<: *botocore, check: name-length, max: 64, effect: refused, sees: "every request fails validation, and sooner if the client adds a prefix"}
      - {<<: *botocore, check: empty-description, effect: risky, sees: every request fails validation if the client sends it as empty text}

  typescript-sdk:
    title: TypeScript SDK clients
    rules:
      - check: root-type
        effect: refused
        sees: the whole list fails with 'expected "object"'
        evidence: reports
        date: 2026-09
        source: anthropics/claude-code#28620, opentokenz/mcpx#28
      - {check: output-format, effect: refused, sees: the call fails, evidence: source, date: 2026-12, source: "@modelcontextprotocol/sdk, validation/ajv-provider.js"}

  openai-strict:
    title: OpenAI API, strict mode
    extends: openai
    strict: true
    rules:
      - {<<: *strict-guide, check: root-type}
      - {<<: *strict-guide, check: root-keyword, keywords: [anyOf]}
      - {<<: *strict-guide, check: optional-property, conflict: *optional}
      - {<<: *strict-guide, check: open-object, conflict: *closed}
      - {<<: *strict-guide, check: unknown-keyword, keywords: [allOf, not, if, then, else, dependentRequired, dependentSchemas]}
      - {<<: *strict-guide, check: schema-size, max: 10, of: levels}
      - {<<: *strict-guide, check: schema-size, max: 5000, of: properties}
      - {<<: *strict-guide, check: schema-size, max: 1000, of: enum values}
      - <<: *strict-guide
        check: unknown-format
        known: [date-time, time, date, duration, email, hostname, ipv4, ipv6, uuid]
        date: 2026-12
        source: OpenAI's guide to structured outputs, as several projects quote it

  gemini-strict:
    title: Gemini API, 'parameters' sent unconverted
    extends: gemini
    strict: true
    rules:
      - {<<: *gemini-keywords, effect: refused, sees: every request fails with "Unknown name" and "Cannot find field"}
      - {<<: *gemini-type-list, effect: refused, sees: 'every request fails with "Proto field is not repeating"', conflict: *optional}
