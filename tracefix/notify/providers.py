"""The one place that knows every kind of channel."""

from tracefix.config import notify as kinds
from tracefix.notify import Notifier
from tracefix.notify.slack import Slack
from tracefix.notify.telegram import Telegram
from tracefix.notify.webhook import Webhook


def open_notifier(config: kinds.NotifyConfig) -> Notifier:
    match config:
        case kinds.SlackChannel():
            return Slack(config)
        case kinds.TelegramChannel():
            return Telegram(config)
        case kinds.WebhookChannel():
            return Webhook(config)
