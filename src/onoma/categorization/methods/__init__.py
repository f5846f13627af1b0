"""The methods of Perrot et al.: ThesaurusBT for products, and three workflows for stores."""
