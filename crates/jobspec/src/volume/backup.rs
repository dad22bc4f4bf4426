//! A volume file's `backup` block.

use pannier_hcl::diagnostic::Fault;
use pannier_hcl::literal::Item;
use serde_json::{Value, json};

const KEYS: [&str; 9] =
    ["cron", "time_zone", "keep", "keep_daily", "keep_weekly", "keep_monthly", "before", "after", "allow_live"];

pub(super) fn read(block: &Item, slot: &mut Value) -> Result<(), Fault> {
    if !slot.is_null() {
        return Err(Fault::new(block.at.clone(), "`backup` is given twice").hint("a volume has one"));
    }
    *slot = json!({});
    for item in block.items()? {
        match item.name().as_str() {
            "cron" => slot["Cron"] = item.text()?.into(),
            "time_zone" => slot["TimeZone"] = item.text()?.into(),
            "keep" => slot["Keep"] = item.count::<u32>()?.into(),
            "keep_daily" => slot["KeepDaily"] = item.count::<u32>()?.into(),
            "keep_weekly" => slot["KeepWeekly"] = item.count::<u32>()?.into(),
            "keep_monthly" => slot["KeepMonthly"] = item.count::<u32>()?.into(),
            "before" => slot["Before"] = action(item)?.into(),
            "after" => slot["After"] = action(item)?.into(),
            "allow_live" => slot["AllowLive"] = item.flag()?.into(),
            _ => return Err(item.unknown(KEYS)),
        }
    }
    Ok(())
}

fn action(item: &Item) -> Result<String, Fault> {
    item.text().map_err(|_| item.invalid("expected the name of an `action` block in the job's task"))
}
