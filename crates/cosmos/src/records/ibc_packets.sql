SELECT opening.direction, opening.source_port, opening.source_channel,
    opening.destination_port, opening.destination_channel, opening.sequence, opening.token_index,
    CASE WHEN outcome.error IS NOT NULL THEN 'failed'
        WHEN outcome.type = 'timeout_packet' THEN 'timed_out'
        WHEN outcome.type = 'acknowledge_packet' THEN 'acknowledged'
        WHEN outcome.type = 'write_acknowledgement' THEN 'received'
        WHEN opening.type = 'send_packet' THEN 'sent'
        ELSE 'pending' END AS status,
    outcome.error,
    CASE WHEN opening.type = 'send_packet' THEN opening.height END AS sent_height,
    CASE WHEN opening.type = 'send_packet' THEN opening.tx_index END AS sent_tx_index,
    CASE WHEN opening.type = 'recv_packet' THEN opening.height END AS received_height,
    CASE WHEN opening.type = 'recv_packet' THEN opening.tx_index END AS received_tx_index,
    CASE WHEN outcome.type <> 'timeout_packet' THEN outcome.height END AS acknowledged_height,
    CASE WHEN outcome.type <> 'timeout_packet' THEN outcome.tx_index END AS acknowledged_tx_index,
    CASE WHEN outcome.type = 'timeout_packet' THEN outcome.height END AS timed_out_height,
    CASE WHEN outcome.type = 'timeout_packet' THEN outcome.tx_index END AS timed_out_tx_index,
    opening.sender, opening.receiver, opening.denom, {amount} AS amount, opening.memo
FROM {ibc_packet_events} AS opening
LEFT JOIN {ibc_packet_events} AS outcome
    ON outcome.sequence = opening.sequence AND outcome.source_channel = opening.source_channel
    AND outcome.destination_channel = opening.destination_channel AND outcome.direction = opening.direction
    AND outcome.token_index = 0 AND outcome.type NOT IN ('send_packet', 'recv_packet')
    AND (outcome.height > opening.height
        OR outcome.height = opening.height AND outcome.event_index >= opening.event_index)
WHERE NOT EXISTS (
    SELECT 1 FROM {ibc_packet_events} AS rival
    WHERE rival.sequence = opening.sequence AND rival.source_channel = opening.source_channel
        AND rival.destination_channel = opening.destination_channel AND rival.direction = opening.direction
        AND (rival.type = 'send_packet' AND opening.type <> 'send_packet'
            OR (rival.type = 'send_packet' OR opening.type <> 'send_packet')
                AND (rival.height < opening.height
                    OR rival.height = opening.height AND rival.event_index < opening.event_index)))
AND NOT EXISTS (
    SELECT 1 FROM {ibc_packet_events} AS earlier
    WHERE earlier.sequence = opening.sequence AND earlier.source_channel = opening.source_channel
        AND earlier.destination_channel = opening.destination_channel AND earlier.direction = opening.direction
        AND earlier.type NOT IN ('send_packet', 'recv_packet')
        AND (earlier.height > opening.height
            OR earlier.height = opening.height AND earlier.event_index >= opening.event_index)
        AND (earlier.height < outcome.height
            OR earlier.height = outcome.height AND earlier.event_index < outcome.event_index))
