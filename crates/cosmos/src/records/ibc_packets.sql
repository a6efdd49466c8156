SELECT f.direction, f.source_port, f.source_channel, f.destination_port, f.destination_channel, f.sequence, f.token_index,
    CASE WHEN c.error IS NOT NULL THEN 'failed'
        WHEN c.type = 'timeout_packet' THEN 'timed_out'
        WHEN c.type = 'acknowledge_packet' THEN 'acknowledged'
        WHEN c.type = 'write_acknowledgement' THEN 'received'
        WHEN f.type = 'send_packet' THEN 'sent'
        ELSE 'pending' END AS status,
    c.error,
    CASE WHEN f.type = 'send_packet' THEN f.height END AS sent_height,
    CASE WHEN f.type = 'send_packet' THEN f.tx_index END AS sent_tx_index,
    CASE WHEN f.type = 'recv_packet' THEN f.height END AS received_height,
    CASE WHEN f.type = 'recv_packet' THEN f.tx_index END AS received_tx_index,
    CASE WHEN c.type <> 'timeout_packet' THEN c.height END AS acknowledged_height,
    CASE WHEN c.type <> 'timeout_packet' THEN c.tx_index END AS acknowledged_tx_index,
    CASE WHEN c.type = 'timeout_packet' THEN c.height END AS timed_out_height,
    CASE WHEN c.type = 'timeout_packet' THEN c.tx_index END AS timed_out_tx_index,
    f.sender, f.receiver, f.denom, {amount} AS amount, f.memo
FROM {ibc_packet_events} AS f
LEFT JOIN {ibc_packet_events} AS c
    ON c.sequence = f.sequence AND c.source_channel = f.source_channel
    AND c.destination_channel = f.destination_channel AND c.direction = f.direction
    AND c.token_index = 0 AND c.type NOT IN ('send_packet', 'recv_packet')
    AND NOT EXISTS (
        SELECT 1 FROM {ibc_packet_events} AS e
        WHERE e.sequence = c.sequence AND e.source_channel = c.source_channel
            AND e.destination_channel = c.destination_channel AND e.direction = c.direction
            AND e.type NOT IN ('send_packet', 'recv_packet')
            AND (e.height < c.height OR e.height = c.height AND e.event_index < c.event_index))
WHERE NOT EXISTS (
    SELECT 1 FROM {ibc_packet_events} AS e
    WHERE e.sequence = f.sequence AND e.source_channel = f.source_channel
        AND e.destination_channel = f.destination_channel AND e.direction = f.direction
        AND (e.height < f.height OR e.height = f.height AND e.event_index < f.event_index))
