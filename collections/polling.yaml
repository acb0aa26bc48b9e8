# Start a long job, then ask after it until it is done.
workbench: 1
name: Polling a long job
server: demo

tests:
  - name: an export finishes
    steps:
      - tool: start_export
        capture: {job: $.job_id}

      - tool: get_export
        args: {job_id: "{{job}}"}
        retry: {until: output.status == 'done', retries: 10, delay: 50ms, backoff: 2, max_delay: 2s}
        expect: {path: $.document, contains: "# Welcome"} # The last answer decides.
