from reconciler.reasons import EventType
from reconciler.schema.hosts import HostSchema

# Without the triggers and indexes of any one model, which install.py adds.
MODEL = HostSchema("model", "knowledge_lifecycle.cleanup_events", "text", (EventType.ROWS,))
