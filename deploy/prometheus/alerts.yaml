# Each rule drops the `instance` label, so that an alert keeps firing when its account moves to another replica.
groups:
  - name: talon-imessage
    rules:
      - alert: TalonImessageDown
        expr: absent(up{job="talon-imessage"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica of talon-imessage can be scraped.
          description: Texts wait at the provider until a replica is back. Check the pods, and the metrics token.

      - alert: TalonImessageReplicaDown
        expr: up{job="talon-imessage"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The replica {{ $labels.instance }} cannot be scraped.
          description: If it has stopped, the other replicas have taken over its accounts.

      - alert: TalonImessageAccountNotConnected
        expr: max by (tenant, account) (talon_imessage_account_state{status=~"degraded|revoked"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The account {{ $labels.account }} is not connected to its provider.
          description: Run `talon-imessage status` for the cause and the remedy.

      - alert: TalonImessageTalonProblem
        expr: max by (tenant, account) (talon_imessage_talon_problem) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Texts to {{ $labels.account }} do not reach Talon, or get no answers there.
          description: Run `talon-imessage status` for the cause, and `talon-imessage doctor` to check the routes.

      - alert: TalonImessageTextsWaiting
        # Outgoing texts have no such rule, since quiet hours and drafts hold them on purpose.
        expr: max by (tenant, account) (talon_imessage_queue_age_seconds{direction="in"}) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A text to {{ $labels.account }} has waited over ten minutes for its agent.
          description: Run `talon-imessage messages list --state queued` to see why.

      - alert: TalonImessageUnansweredTurns
        expr: sum by (tenant, account) (increase(talon_imessage_unanswered_turns_total[15m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: Turns on {{ $labels.account }} are failing, and people get the error notice.
          description: Check the model's endpoint and Talon's log.

      - alert: TalonImessageDeadLetters
        expr: max by (tenant, account, direction) (talon_imessage_dead_letters) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Messages on {{ $labels.account }} have failed for good.
          description: See them with `talon-imessage messages list --state dead`, and then retry or drop them.

      - alert: TalonImessageWebhookBehind
        expr: sum by (tenant) (talon_imessage_webhook_events) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: A webhook of {{ $labels.tenant }} has had undelivered events for half an hour.
          description: See them with `talon-imessage events list --undelivered`.
