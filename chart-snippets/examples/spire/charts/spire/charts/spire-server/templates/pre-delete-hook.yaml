{{- /* The real chart has one here, for a server that is nested under another. */}}
