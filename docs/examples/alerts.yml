# Prometheus alert rules. Servers on one database report the same queue, hence each `max`.
groups:
  - name: yeanay
    rules:
      - alert: ApprovalsOverBudget
        expr: max by (class) (yeanay_over_budget{window="1h"}) == 1
        for: 10m
        annotations:
          summary: "p95 approval time of {{ $labels.class }} is over budget; see `yeanay stats --class`"
      - alert: ApprovalIsStuck
        expr: max by (class) (yeanay_oldest_pending_seconds) > 2 * max by (class) (yeanay_budget_seconds{window="1h"})
        for: 2m
        annotations:
          summary: "A request in {{ $labels.class }} has waited twice its budget"
      - alert: ApprovalsExpire
        expr: max by (class) (increase(yeanay_endings_total{ending="expired"}[1h])) > 0
        annotations:
          summary: "Requests in {{ $labels.class }} expired undecided"
      - alert: ApprovalBackendDown
        expr: max by (backend) (yeanay_backend_up) == 0
        for: 5m
        annotations:
          summary: "{{ $labels.backend }} cannot be read, so its requests are not in the queue"
      - alert: ApprovalNoticesFail
        expr: sum by (webhook) (increase(yeanay_notices_total{result!="sent"}[10m])) > 3
        annotations:
          summary: "Notices are not reaching {{ $labels.webhook }}"
      - alert: ApprovalPolicyBroken
        expr: yeanay_policy_broken == 1
        annotations:
          summary: "{{ $labels.instance }} could not load its policy, and still applies the old one"
      - alert: ApprovalServerDown
        expr: absent(yeanay_leader == 1)
        for: 2m
        annotations:
          summary: "No server leads, so gates may be failing closed and no notices go out"
      - alert: VaultLocked
        expr: yeanay_vault_locked == 1
        for: 10m
        annotations:
          summary: "The vault is locked on {{ $labels.instance }}, so calls with credentials are refused there"
      - alert: RetrospectiveOpen
        expr: max(yeanay_open_retrospectives) > 0
        for: 1d
        annotations:
          summary: "Emergency access was used, and nobody has looked back at it"
